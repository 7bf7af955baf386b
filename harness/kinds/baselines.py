"""What can be scored without a language model: the commonest label, and surface features."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from harness.types import Example, Item, Label

Features = dict[str, float]


def commonest_label(examples: Sequence[Example]) -> Label:
    """Of train or dev. Without those it is test's own, which is the best that a constant answer can do."""
    counts = Counter(example.label for example in examples)
    return max(sorted(counts, key=str), key=counts.__getitem__)


def features(premise: str, hypothesis: str) -> Features:
    """The hypothesis's words, its overlap with the premise, and whether it is there verbatim."""
    known, words = re.findall(r"\w+", premise.casefold()), re.findall(r"\w+", hypothesis.casefold())
    vocabulary = set(known)
    return dict.fromkeys((f"word {word}" for word in words), 1.0) | {
        "overlap": sum(word in vocabulary for word in words) / max(len(words), 1),
        "verbatim": float(f" {' '.join(words)} " in f" {' '.join(known)} "),
    }


def pair_features(item: Item) -> Features:
    first, second = item.texts.values()
    return features(first, second) if second else features("", first)


def shallow_model(rows: Sequence[Features], targets: Sequence[Label]) -> Any:
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    return make_pipeline(DictVectorizer(), LogisticRegression(max_iter=1000)).fit(rows, targets)
