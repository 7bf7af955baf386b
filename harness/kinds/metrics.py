"""Metrics as functions of group weights, so that one call scores every fold, or the items without each group in turn.

A metric takes the outcomes of one seed and a matrix with a row for each subset and a column for each group. It gives
one value a row, NaN where the metric is undefined. An unanswered item counts as wrong.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.results.format import Prediction, Result

Vector = NDArray[np.float64]
Codes = NDArray[np.intp]


class WithoutEachGroup:
    """The weights of the jackknife: a row for each group, which leaves that one out. The matrix is never built."""

    def __matmul__(self, totals: Vector) -> Vector:
        rest: Vector = totals.sum() - totals
        return rest


Weights = Vector | WithoutEachGroup


@dataclass(frozen=True)
class Outcomes:
    """The predictions of one seed and template as arrays, by id. Labels are numbered; no answer is -1."""

    group_count: int
    groups: Codes
    labels: Codes
    predictions: Codes
    predictions_norm: Codes
    scores: Vector | None
    rows: Sequence[Prediction] = ()
    names: Codes | None = None
    """Two rows of hashes, of each item's id and of its group's name. They hold within one process only."""
    template: int = 0
    _columns: dict[Hashable, Vector] = field(default_factory=dict)

    def column(self, number: Callable[[Prediction], Any]) -> Vector:
        """A number that each item's prediction gives."""
        if number not in self._columns:
            self._columns[number] = np.array([number(row) for row in self.rows], np.float64)
        return self._columns[number]

    def by_group(self, values: NDArray[np.generic]) -> Vector:
        return np.bincount(self.groups, values.astype(np.float64), self.group_count).astype(np.float64, copy=False)

    def total(self, weights: Weights, values: NDArray[np.generic]) -> Vector:
        """The weighted sum of a value that each item has."""
        return weights @ self.by_group(values)

    def mean(self, weights: Weights, values: NDArray[np.generic]) -> Vector:
        return self.total(weights, values) / self.total(weights, np.ones(len(values)))


def outcomes_by_seed(predictions: Sequence[Prediction]) -> list[Outcomes]:
    """One for each seed and, within that, each template.

    Groups are numbered in the order of their names, so results on the same items number them alike.
    """
    groups = {name: number for number, name in enumerate(sorted({row.group for row in predictions}))}
    values = {row.label for row in predictions} | {row.prediction for row in predictions}
    names = sorted(value for value in values if isinstance(value, str))
    codes = {name: number for number, name in enumerate(names)}

    def coded(values: list[bool | int | str | None]) -> Codes:
        return np.array([-1 if v is None else codes[v] if isinstance(v, str) else v for v in values], np.intp)

    repeats: dict[tuple[int, int], list[Prediction]] = {}
    for row in sorted(predictions, key=lambda row: (row.seed, row.template, row.id)):
        repeats.setdefault((row.seed, row.template), []).append(row)
    return [
        Outcomes(
            len(groups),
            np.array([groups[row.group] for row in rows], np.intp),
            coded([row.label for row in rows]),
            coded([row.prediction for row in rows]),
            coded([row.prediction_norm for row in rows]),
            None if rows[0].score is None else np.array([row.score for row in rows], np.float64),
            rows,
            np.array([[hash(row.id) for row in rows], [hash(row.group) for row in rows]], np.intp),
            template,
        )
        for (_, template), rows in repeats.items()
    ]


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


Weighing = tuple[Codes, Vector] | tuple[Codes, Vector, float]
"""For each item, the class within which a metric averages it, and in proportion to what it counts.

A metric whose items are not right or wrong adds the smallest change in it that means anything.
"""


def _alike(outcomes: Outcomes) -> Weighing:
    return np.zeros_like(outcomes.groups), np.ones(len(outcomes.groups))


def _groups_alike(outcomes: Outcomes) -> Weighing:
    return np.zeros_like(outcomes.groups), 1 / np.bincount(outcomes.groups)[outcomes.groups]


def _by_classes(measure: str, average: str, outcomes: Outcomes) -> Weighing:
    """Precision is a mean over the items that are predicted to be of a class, and the others over those that are."""
    classes = outcomes.predictions if measure == "precision" else outcomes.labels
    names, places, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    if average == "weighted":
        shares = np.array([np.count_nonzero(outcomes.labels == name) for name in names])
    else:
        shares = names == 1 if average == "binary" else names >= 0
    return classes, (shares / sizes)[places]


def _task_chance(result: Result, outcomes: Outcomes) -> float | None:
    return result.chance


def _chance_by_class(measure: str, average: str, result: Result, outcomes: Outcomes) -> float | None:
    labels, counts = np.unique(outcomes.labels, return_counts=True)
    precision, recall = counts / counts.sum(), np.full(len(labels), result.chance)
    by_class = {"precision": precision, "recall": recall, "f1": 2 * precision * recall / (precision + recall)}[measure]
    return float(by_class @ {"binary": labels == 1, "macro": recall, "weighted": precision}[average])


@dataclass(frozen=True)
class Definition:
    """A metric. Only its function is needed; the defaults are those of an accuracy."""

    function: MetricFunction
    weighing: Callable[[Outcomes], Weighing] = _alike
    floor: float | None = 0.0
    """The metric runs from here to 1. None if it has no bounds."""
    roles: int = 1
    """In AUC, a group that goes wrong loses twice: with its true items, and with its false ones."""
    lower_is_better: bool | None = False
    """None where that is not known."""
    applies: Callable[[Outcomes], bool] = lambda outcomes: True
    """Whether a method's predictions hold what it needs."""
    merit: Callable[[Prediction], float] = lambda row: row.prediction == row.label
    """How well one item went, where higher is better."""
    chance: Callable[[Result, Outcomes], float | None] = _task_chance
    has_paired_chance: bool = False
    """Whether chance is a control's score on the same items, so that the score's own interval can't show a lead."""
    is_judged: bool = False
    """Whether a trained judge gives it."""
    beside: str | None = None
    """A metric without which this one misleads, so that boards show both."""
    own_chance: float | None = None
    """For a metric that can rank a task, chance if that is not the task's."""
    is_loss: bool = False
    """Whether it is a cost in log-probability, for which a pseudo-log-likelihood can't stand in."""
    is_geometric: bool = False
    """Whether it is the exponential of a mean, so that its interval is symmetric in its logarithm."""


def mean_of(name: str, floor: float | None = 0.0, lower_is_better: bool | None = False) -> Definition:
    """The mean of one of the predictions' `values`."""

    def value(row: Prediction) -> float:
        return (row.values or {})[name]

    return Definition(
        lambda outcomes, weights: outcomes.mean(weights, outcomes.column(value)),
        floor=floor,
        lower_is_better=lower_is_better,
        applies=lambda outcomes: name in (outcomes.rows[0].values or ()),
        merit=lambda row: -value(row) if lower_is_better else value(row),
        chance=_task_chance if floor is not None else lambda result, outcomes: None,
    )


def _has_scores(outcomes: Outcomes) -> bool:
    return outcomes.scores is not None


def _of_classes(measure: str, average: str) -> Definition:
    function = partial(_by_class, measure, label=1) if average == "binary" else partial(_averaged, measure, average)
    return Definition(
        function, partial(_by_classes, measure, average), chance=partial(_chance_by_class, measure, average)
    )


classes_alike = partial(_by_classes, "recall", "macro")
_MEASURES = ("precision", "recall", "f1")
METRICS: dict[str, Definition] = {
    "auc": Definition(auc, classes_alike, roles=2, applies=_has_scores),
    "accuracy": Definition(accuracy),
    "accuracy_norm": Definition(
        accuracy_norm,
        applies=lambda outcomes: bool((outcomes.predictions_norm >= 0).any()),
        merit=lambda row: row.prediction_norm == row.label,
    ),
    "balanced_accuracy": Definition(partial(_averaged, "recall", "present"), classes_alike),
    "group_accuracy": Definition(group_accuracy, _groups_alike),
    "pearson_r": Definition(pearson_r, classes_alike, floor=-1, applies=_has_scores),
    **{measure: _of_classes(measure, "binary") for measure in _MEASURES},
    **{f"{each}_{average}": _of_classes(each, average) for average in ("weighted", "macro") for each in _MEASURES},
}
"""Those that several kinds can use."""


def standard_metrics(names: str) -> dict[str, Definition]:
    return {name: METRICS[name] for name in names.split()}


def point_values(metric: Definition, seeds: Sequence[Outcomes], weights: Weights | None = None) -> Vector:
    """A metric for each seed (rows) and each row of `weights` (columns); by default on the items as they are."""
    with np.errstate(all="ignore"):
        return np.array(
            [metric.function(seed, np.ones((1, seed.group_count)) if weights is None else weights) for seed in seeds]
        )
