"""Metrics as functions of group weights, so that one call scores every fold, or the items without each group in turn.

A metric takes the outcomes of one seed and a matrix with a row for each subset and a column for each group. It gives
one value a row, NaN where the metric is undefined. An unanswered item counts as wrong.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.results.format import RANDOM, Prediction, Result, fallback_metric
from harness.types import Kind

Vector = NDArray[np.float64]
Codes = NDArray[np.intp]

_VALUE = "value of "
_NGRAM_COUNTS = ("words", "reference words", "matching words", "matching pairs")


class WithoutEachGroup:
    """The weights of the jackknife: a row for each group, which leaves that one out. The matrix is never built."""

    def __matmul__(self, totals: Vector) -> Vector:
        rest: Vector = totals.sum() - totals
        return rest


Weights = Vector | WithoutEachGroup


@dataclass(frozen=True)
class Outcomes:
    """One seed's predictions as arrays, in the order of their ids. Labels are numbered; no answer is -1."""

    group_count: int
    groups: Codes
    labels: Codes
    predictions: Codes
    predictions_norm: Codes
    scores: Vector | None
    numbers: dict[str, Vector] = field(default_factory=dict)
    """Further numbers that each item has, by name."""
    names: Codes | None = None
    """Two rows of hashes, of each item's id and of its group's name. They hold within one process only."""

    def by_group(self, values: NDArray[np.generic]) -> Vector:
        return np.bincount(self.groups, values.astype(np.float64), self.group_count).astype(np.float64, copy=False)

    def total(self, weights: Weights, values: NDArray[np.generic]) -> Vector:
        """The weighted sum of a value that each item has."""
        return weights @ self.by_group(values)

    def mean(self, weights: Weights, values: NDArray[np.generic]) -> Vector:
        return self.total(weights, values) / self.total(weights, np.ones(len(values)))


def outcomes_by_seed(predictions: Sequence[Prediction]) -> list[Outcomes]:
    """Groups are numbered in the order of their names, so results on the same items number them alike."""
    groups = {name: number for number, name in enumerate(sorted({row.group for row in predictions}))}
    values = {row.label for row in predictions} | {row.prediction for row in predictions}
    names = sorted(value for value in values if isinstance(value, str))
    codes = {name: number for number, name in enumerate(names)}

    def coded(values: list[bool | int | str | None]) -> Codes:
        return np.array([-1 if v is None else codes[v] if isinstance(v, str) else v for v in values], np.intp)

    by_seed: dict[int, list[Prediction]] = {}
    for row in sorted(predictions, key=lambda row: (row.seed, row.id)):
        by_seed.setdefault(row.seed, []).append(row)
    return [
        Outcomes(
            len(groups),
            np.array([groups[row.group] for row in rows], np.intp),
            coded([row.label for row in rows]),
            coded([row.prediction for row in rows]),
            coded([row.prediction_norm for row in rows]),
            None if rows[0].score is None else np.array([row.score for row in rows], np.float64),
            _numbers(rows),
            np.array([[hash(row.id) for row in rows], [hash(row.group) for row in rows]], np.intp),
        )
        for rows in by_seed.values()
    ]


def _numbers(rows: Sequence[Prediction]) -> dict[str, Vector]:
    pairs = [(row.readings[row.source], row.readings[RANDOM]) for row in rows if row.readings and row.source]
    columns: dict[str, list[Any]] = {
        _VALUE + name: [(row.values or {}).get(name) for row in rows] for name in rows[0].values or ()
    }
    if pairs and pairs[0][0].bits is not None:
        columns["bits"], columns["tokens"] = [own.bits for own, _ in pairs], [own.tokens for own, _ in pairs]
        columns["random bits"] = [random.bits for _, random in pairs]
    if counts := [own.ngrams for own, _ in pairs if own.ngrams]:
        columns |= dict(zip(_NGRAM_COUNTS, map(list, zip(*counts, strict=True)), strict=True))
    return {name: np.array(column, np.float64) for name, column in columns.items()}


MetricFunction = Callable[[Outcomes, Weights], Vector]


def accuracy(outcomes: Outcomes, weights: Weights) -> Vector:
    return outcomes.mean(weights, outcomes.predictions == outcomes.labels)


def accuracy_norm(outcomes: Outcomes, weights: Weights) -> Vector:
    return outcomes.mean(weights, outcomes.predictions_norm == outcomes.labels)


def accuracy_at(threshold: float, outcomes: Outcomes, weights: Weights) -> Vector:
    assert outcomes.scores is not None
    return outcomes.mean(weights, (outcomes.scores >= threshold) == outcomes.labels)


def group_accuracy(outcomes: Outcomes, weights: Weights) -> Vector:
    is_right = outcomes.by_group(outcomes.predictions != outcomes.labels) == 0
    share: Vector = (weights @ is_right.astype(np.float64)) / (weights @ np.ones(outcomes.group_count))
    return share


def auc(outcomes: Outcomes, weights: Weights) -> Vector:
    """The chance that a true item outscores a false one, with ties counting half."""
    assert outcomes.scores is not None
    true, false = outcomes.labels == 1, outcomes.labels == 0
    pairs: Vector = outcomes.total(weights, true) * outcomes.total(weights, false)
    ranks = np.unique(outcomes.scores, return_inverse=True)[1]
    if not isinstance(weights, WithoutEachGroup):
        by_item = weights[:, outcomes.groups]
        won: Vector = np.array([(each * true) @ _outscored(ranks, each * false) for each in by_item])
        return won / pairs
    # A group takes away the wins of its true items and those over its false ones. Its own pairs are among both.
    wins = true * _outscored(ranks, false)
    losses = false * (true.sum() - _outscored(ranks, true))
    ranks_by_group = np.unique(outcomes.groups * len(ranks) + ranks, return_inverse=True)[1]
    own_wins = true * (_outscored(ranks_by_group, false) - _in_earlier_groups(outcomes, false))
    left: Vector = wins.sum() - outcomes.by_group(wins + losses - own_wins)
    return left / pairs


def _outscored(ranks: Codes, weights: NDArray[np.generic]) -> Vector:
    """For each item, the weight of the items below it, and half of that of the items tied with it."""
    at_rank = np.bincount(ranks, weights.astype(np.float64))
    below: Vector = (at_rank.cumsum() - at_rank / 2)[ranks]
    return below


def _in_earlier_groups(outcomes: Outcomes, values: NDArray[np.generic]) -> Vector:
    totals = outcomes.by_group(values)
    earlier: Vector = (totals.cumsum() - totals)[outcomes.groups]
    return earlier


def pearson_r(outcomes: Outcomes, weights: Weights) -> Vector:
    assert outcomes.scores is not None
    if np.ptp(outcomes.scores) == 0:
        return np.full_like(outcomes.total(weights, outcomes.labels), np.nan)
    x, y = (outcomes.scores - outcomes.scores.mean()) / outcomes.scores.std(), outcomes.labels
    mean = partial(outcomes.mean, weights)
    spread = (mean(x * x) - mean(x) ** 2) * (mean(y) - mean(y) ** 2)
    r: Vector = (mean(x * y) - mean(x) * mean(y)) / np.sqrt(np.where(spread > 1e-12, spread, np.nan))
    return r.clip(-1, 1)


def bits_saved(outcomes: Outcomes, weights: Weights) -> Vector:
    saved = outcomes.numbers["random bits"] - outcomes.numbers["bits"]
    return outcomes.total(weights, saved) / outcomes.total(weights, outcomes.numbers["tokens"])


def perplexity(outcomes: Outcomes, weights: Weights) -> Vector:
    bits, tokens = (outcomes.total(weights, outcomes.numbers[name]) for name in ("bits", "tokens"))
    return np.exp2(bits / tokens)


def bleu2(outcomes: Outcomes, weights: Weights) -> Vector:
    """Corpus BLEU with words and pairs of words, unsmoothed."""
    words, reference, matching, matching_pairs = (outcomes.total(weights, outcomes.numbers[n]) for n in _NGRAM_COUNTS)
    pairs = outcomes.total(weights, np.maximum(outcomes.numbers["words"] - 1, 0))
    brevity = np.exp(np.minimum(1 - reference / words, 0))
    score: Vector = np.nan_to_num(brevity * np.sqrt(matching / words * matching_pairs / pairs))
    return score


def _by_class(measure: str, outcomes: Outcomes, weights: Weights, label: int) -> Vector:
    """Precision, recall or F1 of one class; 0 where it divides by zero, as in scikit-learn."""
    actual, predicted = outcomes.labels == label, outcomes.predictions == label
    base = {"precision": predicted, "recall": actual, "f1": (actual.astype(float) + predicted) / 2}[measure]
    return np.nan_to_num(outcomes.total(weights, actual & predicted) / outcomes.total(weights, base))


def _averaged(measure: str, average: str, outcomes: Outcomes, weights: Weights) -> Vector:
    labels = np.setdiff1d(np.union1d(outcomes.labels, outcomes.predictions), [-1])
    total = shares = np.zeros(1)
    for label in labels:
        support = outcomes.total(weights, outcomes.labels == label)
        share = support if average == "weighted" else support > 0 if average == "present" else np.ones_like(support)
        total, shares = total + share * _by_class(measure, outcomes, weights, label), shares + share
    return total / shares


Weighing = tuple[Codes, Vector]
"""For each item, the class within which a metric averages it, and in proportion to what it counts."""


def _alike(outcomes: Outcomes) -> Weighing:
    return np.zeros_like(outcomes.groups), np.ones(len(outcomes.groups))


def _groups_alike(outcomes: Outcomes) -> Weighing:
    return np.zeros_like(outcomes.groups), 1 / np.bincount(outcomes.groups)[outcomes.groups]


def _by_tokens(outcomes: Outcomes) -> Weighing:
    return np.zeros_like(outcomes.groups), outcomes.numbers["tokens"]


def _by_classes(measure: str, average: str, outcomes: Outcomes) -> Weighing:
    """Precision is a mean over the items that are predicted to be of a class, and the others over those that are."""
    classes = outcomes.predictions if measure == "precision" else outcomes.labels
    names, places, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    if average == "weighted":
        shares = np.array([np.count_nonzero(outcomes.labels == name) for name in names])
    else:
        shares = names == 1 if average == "binary" else names >= 0
    return classes, (shares / sizes)[places]


@dataclass(frozen=True)
class Definition:
    function: MetricFunction
    weighing: Callable[[Outcomes], Weighing] = _alike
    floor: float | None = 0.0
    """The metric runs from here to 1. None if it has no bounds."""
    roles: int = 1
    """In AUC, a group that goes wrong loses twice: with its true items, and with its false ones."""


classes_alike = partial(_by_classes, "recall", "macro")
_MEASURES = ("precision", "recall", "f1")
METRICS: dict[str, Definition] = {
    "auc": Definition(auc, classes_alike, roles=2),
    "accuracy": Definition(accuracy),
    "accuracy_norm": Definition(accuracy_norm),
    "balanced_accuracy": Definition(partial(_averaged, "recall", "present"), classes_alike),
    "group_accuracy": Definition(group_accuracy, _groups_alike),
    "pearson_r": Definition(pearson_r, classes_alike, floor=-1),
    "judge_accuracy": Definition(accuracy),
    "bits_saved": Definition(bits_saved, _by_tokens, floor=None),
    "perplexity": Definition(perplexity, _by_tokens, floor=None),
    "bleu2": Definition(bleu2),
    **{m: Definition(partial(_by_class, m, label=1), partial(_by_classes, m, "binary")) for m in _MEASURES},
    **{
        f"{m}_{average}": Definition(partial(_averaged, m, average), partial(_by_classes, m, average))
        for average in ("weighted", "macro")
        for m in _MEASURES
    },
}
_OF_KIND: dict[Kind, tuple[str, ...]] = {
    "verification": ("auc", "accuracy", "balanced_accuracy", *_MEASURES, "pearson_r"),
    "classification": (
        "accuracy",
        "balanced_accuracy",
        *(f"{measure}_{average}" for average in ("weighted", "macro") for measure in _MEASURES),
    ),
    "choice": ("accuracy", "accuracy_norm"),
    "explanation": ("judge_accuracy", "bits_saved", "perplexity", "bleu2"),
}


def lookup(name: str, seeds: Sequence[Outcomes]) -> Definition:
    """A metric that the predictions bring values for, from lm-eval, is their mean."""
    if _VALUE + name not in seeds[0].numbers:
        return METRICS[name]
    values = np.concatenate([seed.numbers[_VALUE + name] for seed in seeds])
    return Definition(partial(_mean_value, _VALUE + name), floor=0 if 0 <= values.min() <= values.max() <= 1 else None)


def point_values(metric: Definition, seeds: Sequence[Outcomes], weights: Weights | None = None) -> Vector:
    """A metric for each seed (rows) and each row of `weights` (columns); by default on the items as they are."""
    with np.errstate(all="ignore"):
        return np.array(
            [metric.function(seed, np.ones((1, seed.group_count)) if weights is None else weights) for seed in seeds]
        )


def chance_level(name: str, result: Result, outcomes: Outcomes, lower_is_better: bool) -> float | None:
    """What a uniform guess scores, or for a probe random vectors. None where that is not known."""
    if result.task.kind == "lm-eval":
        if lookup(name, [outcomes]).floor is None or result.chance is None:
            return None
        return 1 - result.chance if lower_is_better else result.chance
    if name in ("bits_saved", "bleu2"):
        return 0.0
    if name == "perplexity":
        return float(np.exp2(outcomes.numbers["random bits"].sum() / outcomes.numbers["tokens"].sum()))
    if name == "judge_accuracy":
        return 1 / (len(result.task.labels) or 2)
    measure, _, average = name.partition("_")
    if measure not in _MEASURES or not result.chance:
        return result.chance
    labels, counts = np.unique(outcomes.labels, return_counts=True)
    precision, recall = counts / counts.sum(), np.full(len(labels), result.chance)
    by_class = {"precision": precision, "recall": recall, "f1": 2 * precision * recall / (precision + recall)}[measure]
    return float(by_class @ {"": labels == 1, "macro": recall, "weighted": precision}[average])


def _mean_value(key: str, outcomes: Outcomes, weights: Weights) -> Vector:
    return outcomes.mean(weights, outcomes.numbers[key])


def available_metrics(kind: Kind, outcomes: Outcomes) -> list[str]:
    if kind == "lm-eval":
        return [key.removeprefix(_VALUE) for key in outcomes.numbers]
    lacking = ["auc", "pearson_r"] if outcomes.scores is None else []
    lacking += ["accuracy_norm"] if (outcomes.predictions_norm < 0).all() else []
    lacking += ["judge_accuracy"] if (outcomes.predictions < 0).all() else []
    lacking += [] if "bits" in outcomes.numbers else ["bits_saved", "perplexity"]
    lacking += [] if "words" in outcomes.numbers else ["bleu2"]
    return [name for name in _OF_KIND[kind] if name not in lacking]


def leading_metric(kind: Kind, primary: str, outcomes: Outcomes) -> str:
    """The task's primary metric, if these outcomes can give it."""
    return primary if primary in available_metrics(kind, outcomes) else fallback_metric(kind)
