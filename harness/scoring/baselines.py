"""What can be scored without a language model: by chance, by the commonest label, and by surface features."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.data.dataset import Dataset
from harness.hashing import digest
from harness.results.format import Prediction
from harness.types import Answer, Example, Item, Label


def predictions(examples: Sequence[Example], answers: Sequence[Answer], seed: int) -> list[Prediction]:
    """Answers beside their labels, as a result stores them."""
    return [
        Prediction(
            id=example.item.id,
            group=example.item.group,
            seed=seed,
            label=example.label,
            prediction=answer.prediction,
            score=answer.score,
            scores=answer.scores,
            prediction_norm=answer.prediction_norm,
            truncated=answer.truncated,
            tied=answer.tied,
            values=answer.values,
        )
        for example, answer in zip(examples, answers, strict=True)
    ]


def chance(dataset: Dataset) -> float:
    """The expected score of a uniform guess. It is the same for every metric that can be primary."""
    if dataset.task.primary_metric == "bits_saved":
        return 0.0
    if dataset.task.kind in ("choice", "lm-eval"):
        counts = [len(example.item.choices) for example in dataset.splits["test"]]
        return float(np.mean([1 / count if count > 1 else 0 for count in counts]))
    return 1 / (len(dataset.labels) or 2)


def baseline_predictions(dataset: Dataset) -> list[Prediction]:
    """An explanation task has none here: its controls and baselines run with the probe. Nor has an lm-eval task."""
    if dataset.task.kind in ("explanation", "lm-eval"):
        return []
    test = dataset.splits["test"]
    answers = {"majority": _majority(dataset)}
    if dataset.solved:
        answers["shallow"] = _shallow(dataset)
    return [replace(row, baseline=name) for name in answers for row in predictions(test, answers[name], 0)]


def _majority(dataset: Dataset) -> list[Answer]:
    """The commonest label of train or dev. Without those, it is test's own: the best that a constant answer can do."""
    counts = Counter(example.label for example in dataset.solved or dataset.splits["test"])
    label = max(sorted(counts, key=str), key=counts.__getitem__)
    score = 0.0 if dataset.task.kind == "verification" else None
    answer = Answer(label, score, prediction_norm=int(label) if dataset.task.kind == "choice" else None)
    return [answer] * len(dataset.splits["test"])


def _features(premise: str, hypothesis: str) -> dict[str, float]:
    known, words = re.findall(r"\w+", premise.casefold()), re.findall(r"\w+", hypothesis.casefold())
    vocabulary = set(known)
    return dict.fromkeys((f"word {word}" for word in words), 1.0) | {
        "overlap": sum(word in vocabulary for word in words) / max(len(words), 1),
        "verbatim": float(f" {' '.join(words)} " in f" {' '.join(known)} "),
    }


def _rows(item: Item) -> list[dict[str, float]]:
    if item.choices:
        return [_features(item.texts["context"], choice) for choice in item.choices]
    first, second = item.texts.values()
    return [_features(first, second) if second else _features("", first)]


def _shallow(dataset: Dataset) -> list[Answer]:
    """Logistic regression on the hypothesis's words, its overlap with the premise, and whether it is there verbatim."""
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    solved = sorted(dataset.solved, key=lambda example: example.item.id)
    items = [example.item for example in dataset.splits["test"]]
    targets: list[Label] = []
    for example in solved:
        choices = range(len(example.item.choices))
        targets += [index == example.label for index in choices] if choices else [example.label]
    model = make_pipeline(DictVectorizer(), LogisticRegression(max_iter=1000))
    model.fit([row for example in solved for row in _rows(example.item)], targets)
    rows = [row for item in items for row in _rows(item)]
    if dataset.task.kind == "classification":
        return [Answer(str(label)) for label in model.predict(rows)]
    scores = iter(model.decision_function(rows).round(6).tolist())
    if dataset.task.kind == "verification":
        return [Answer(score >= 0, score) for score in scores]
    picks = [
        max((next(scores), digest(item.id, choice), index) for index, choice in enumerate(item.choices))[2]
        for item in items
    ]
    return [Answer(pick, prediction_norm=pick) for pick in picks]
