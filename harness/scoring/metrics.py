"""Metrics as functions of group weights, so that one call scores a thousand resamples.

A metric takes the outcomes of one seed and a matrix with a row for each resample and a column for each group. It gives
one value a row, NaN where the metric is undefined. An unanswered item counts as wrong.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.results.format import RANDOM, Prediction, fallback_metric
from harness.types import Kind

Vector = NDArray[np.float64]
Codes = NDArray[np.intp]

_VALUE = "value of "
_NGRAM_COUNTS = ("words", "reference words", "matching words", "matching pairs")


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

    def total(self, weights: Vector, values: NDArray[np.generic]) -> Vector:
        """The weighted sum of a value that each item has."""
        return weights @ np.bincount(self.groups, values.astype(np.float64), self.group_count)

    def mean(self, weights: Vector, values: NDArray[np.generic]) -> Vector:
        return self.total(weights, values) / self.total(weights, np.ones(len(values)))


def outcomes_by_seed(predictions: Sequence[Prediction]) -> list[Outcomes]:
    """Groups are numbered in the order of their names, so results on the same items are resampled alike."""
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


MetricFunction = Callable[[Outcomes, Vector], Vector]


def accuracy(outcomes: Outcomes, weights: Vector) -> Vector:
    return outcomes.mean(weights, outcomes.predictions == outcomes.labels)


def accuracy_norm(outcomes: Outcomes, weights: Vector) -> Vector:
    return outcomes.mean(weights, outcomes.predictions_norm == outcomes.labels)


def accuracy_at(threshold: float, outcomes: Outcomes, weights: Vector) -> Vector:
    assert outcomes.scores is not None
    return outcomes.mean(weights, (outcomes.scores >= threshold) == outcomes.labels)


def group_accuracy(outcomes: Outcomes, weights: Vector) -> Vector:
    wrong = np.bincount(outcomes.groups, outcomes.predictions != outcomes.labels, outcomes.group_count)
    share: Vector = weights @ (wrong == 0) / weights.sum(1)
    return share


def auc(outcomes: Outcomes, weights: Vector) -> Vector:
    """The chance that a true item outscores a false one, with ties counting half."""
    assert outcomes.scores is not None
    true, false = outcomes.labels == 1, outcomes.labels == 0
    order = np.argsort(outcomes.scores[false])
    ranked = outcomes.scores[false][order]
    by_group = np.ascontiguousarray(weights.T)
    below = np.zeros((len(ranked) + 1, len(weights)))
    np.cumsum(by_group[outcomes.groups[false][order]], axis=0, out=below[1:])
    beaten = below[np.searchsorted(ranked, outcomes.scores[true], "left")]
    beaten += below[np.searchsorted(ranked, outcomes.scores[true], "right")]
    wins: Vector = np.einsum("ij,ij->j", beaten, by_group[outcomes.groups[true]]) / 2
    pairs: Vector = outcomes.total(weights, true) * below[-1]
    return wins / pairs


def pearson_r(outcomes: Outcomes, weights: Vector) -> Vector:
    assert outcomes.scores is not None
    if np.ptp(outcomes.scores) == 0:
        return np.full(len(weights), np.nan)
    x, y = (outcomes.scores - outcomes.scores.mean()) / outcomes.scores.std(), outcomes.labels
    mean = partial(outcomes.mean, weights)
    spread = (mean(x * x) - mean(x) ** 2) * (mean(y) - mean(y) ** 2)
    r: Vector = (mean(x * y) - mean(x) * mean(y)) / np.sqrt(np.where(spread > 1e-12, spread, np.nan))
    return r.clip(-1, 1)


def bits_saved(outcomes: Outcomes, weights: Vector) -> Vector:
    saved = outcomes.numbers["random bits"] - outcomes.numbers["bits"]
    return outcomes.total(weights, saved) / outcomes.total(weights, outcomes.numbers["tokens"])


def perplexity(outcomes: Outcomes, weights: Vector) -> Vector:
    bits, tokens = (outcomes.total(weights, outcomes.numbers[name]) for name in ("bits", "tokens"))
    return np.exp2(bits / tokens)


def bleu2(outcomes: Outcomes, weights: Vector) -> Vector:
    """Corpus BLEU with words and pairs of words, unsmoothed."""
    words, reference, matching, matching_pairs = (outcomes.total(weights, outcomes.numbers[n]) for n in _NGRAM_COUNTS)
    pairs = outcomes.total(weights, np.maximum(outcomes.numbers["words"] - 1, 0))
    brevity = np.exp(np.minimum(1 - reference / words, 0))
    score: Vector = np.nan_to_num(brevity * np.sqrt(matching / words * matching_pairs / pairs))
    return score


def _by_class(measure: str, outcomes: Outcomes, weights: Vector, label: int) -> Vector:
    """Precision, recall or F1 of one class; 0 where it divides by zero, as in scikit-learn."""
    actual, predicted = outcomes.labels == label, outcomes.predictions == label
    base = {"precision": predicted, "recall": actual, "f1": (actual.astype(float) + predicted) / 2}[measure]
    return np.nan_to_num(outcomes.total(weights, actual & predicted) / outcomes.total(weights, base))


def _averaged(measure: str, average: str, outcomes: Outcomes, weights: Vector) -> Vector:
    labels = np.setdiff1d(np.union1d(outcomes.labels, outcomes.predictions), [-1])
    values = np.array([_by_class(measure, outcomes, weights, label) for label in labels])
    support = np.array([outcomes.total(weights, outcomes.labels == label) for label in labels])
    share = {"weighted": support, "present": support > 0, "macro": np.ones_like(support)}[average]
    mean: Vector = (values * share).sum(0) / share.sum(0)
    return mean


_MEASURES = ("precision", "recall", "f1")
METRICS: dict[str, MetricFunction] = {
    "auc": auc,
    "accuracy": accuracy,
    "accuracy_norm": accuracy_norm,
    "balanced_accuracy": partial(_averaged, "recall", "present"),
    "group_accuracy": group_accuracy,
    "pearson_r": pearson_r,
    "judge_accuracy": accuracy,
    "bits_saved": bits_saved,
    "perplexity": perplexity,
    "bleu2": bleu2,
    **{measure: partial(_by_class, measure, label=1) for measure in _MEASURES},
    **{f"{m}_{average}": partial(_averaged, m, average) for average in ("weighted", "macro") for m in _MEASURES},
}
FLOORS: dict[str, float | None] = {"pearson_r": -1, "bits_saved": None, "perplexity": None}
"""A metric runs from 0 to 1, unless it has another floor here, or None for no bounds."""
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


def lookup(name: str, seeds: Sequence[Outcomes]) -> tuple[MetricFunction, float | None]:
    """A metric's function and floor. One that the predictions bring values for, from lm-eval, is their mean."""
    if _VALUE + name not in seeds[0].numbers:
        return METRICS[name], FLOORS.get(name, 0)
    values = np.concatenate([seed.numbers[_VALUE + name] for seed in seeds])
    return partial(_mean_value, _VALUE + name), 0 if 0 <= values.min() <= values.max() <= 1 else None


def _mean_value(key: str, outcomes: Outcomes, weights: Vector) -> Vector:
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
