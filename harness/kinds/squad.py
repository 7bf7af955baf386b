"""SQuAD's exact match and F1, as in its official script (Rajpurkar et al., 2016). The best of the answers counts."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def _words(text: str) -> list[str]:
    return re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def exact_match(prediction: str, answers: Sequence[str]) -> float:
    return float(_words(prediction) in map(_words, answers))


def f1(prediction: str, answers: Sequence[str]) -> float:
    predicted = Counter(_words(prediction))
    return max(_overlap(predicted, Counter(_words(answer))) for answer in answers)


def _overlap(predicted: Counter[str], expected: Counter[str]) -> float:
    total = predicted.total() + expected.total()
    return 2 * (predicted & expected).total() / total if total else 1.0
