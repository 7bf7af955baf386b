"""Every figure in result.json, computed from the saved predictions alone."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from scipy.special import stdtr

from harness.results.format import Candidate, Counts, Metric, Prediction, Result, Slice
from harness.results.store import Record, Stored, read_lines, read_predictions
from harness.scoring import selection
from harness.scoring.explanations import by_source
from harness.scoring.intervals import Estimate, estimate, interval, measure
from harness.scoring.metrics import (
    Definition,
    Outcomes,
    accuracy_at,
    available_metrics,
    leading_metric,
    outcomes_by_seed,
)

K = TypeVar("K")


def grouped(rows: Iterable[Prediction], key: Callable[[Prediction], K]) -> dict[K, list[Prediction]]:
    groups: dict[K, list[Prediction]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def summarise(record: Record) -> Record:
    """The record with its metrics, slices, baselines, dev scores and counts filled in from its predictions."""
    result, rows = record.result, record.predictions
    dev = grouped(record.dev, lambda row: row.candidate)
    chosen = next(
        (n for n, c in enumerate(result.candidates) if c.settings == result.selected and not c.screening), None
    )
    threshold = selection.best_threshold(dev[chosen]) if chosen in dev and rows[0].score is not None else None
    counts = Counts(
        truncated=sum(row.truncated for row in rows),
        tied=sum(row.tied for row in rows),
        unanswered=sum(row.prediction is None and not row.readings for row in rows),
        empty_elaborations=result.counts.empty_elaborations,
    )
    result = result.model_copy(update={"threshold": threshold, "counts": counts, **_scores(record, threshold)})
    return replace(record, result=result.model_copy(update=_dev_figures(result, dev, result.leading)))


def with_current_intervals(stored: Stored) -> Result:
    """The result as it is stored, except that intervals from the bootstrap are computed afresh."""
    result = stored.result
    if result.status != "complete" or result.intervals == "jackknife":
        return result
    record = Record(result, read_predictions(stored.folder, result), (), read_lines(stored.folder, "baselines"))
    fresh = result.model_copy(update=_scores(record, result.threshold))
    return Result.model_validate(_with_ends(result.model_dump(), fresh.model_dump()) | {"intervals": fresh.intervals})


def _with_ends(stored: Any, fresh: Any) -> Any:
    if not (isinstance(stored, dict) and isinstance(fresh, dict)):
        return stored
    if stored.keys() == Metric.model_fields.keys():
        return stored | {"low": fresh["low"], "high": fresh["high"]}
    return {key: _with_ends(value, fresh.get(key)) for key, value in stored.items()}


def _scores(record: Record, threshold: float | None) -> dict[str, object]:
    """Every figure that has an interval."""
    result, rows = record.result, record.predictions
    task, seeds = result.task, outcomes_by_seed(rows)
    names = [*available_metrics(task.kind, seeds[0]), *task.extra_metrics]
    leading = leading_metric(task.kind, task.primary, seeds[0])
    headline = [leading, *(name for name in ("accuracy", "bits_saved") if name in names and name != leading)]
    return {
        "intervals": "jackknife",
        "metrics": _metrics(seeds, names, threshold)
        | {n: m for n, m in result.metrics.items() if n in task.outside_metrics},
        "slices": {
            name: {
                value: Slice(n=len(part) // len(seeds), metrics=_metrics(outcomes_by_seed(part), headline))
                for value, part in sorted(grouped(rows, partial(_slice_value, name)).items())
            }
            for name in rows[0].slices or {}
        },
        "baselines": {
            str(name): _metrics(
                outcomes := outcomes_by_seed(part), [*available_metrics(task.kind, outcomes[0]), *task.extra_metrics]
            )
            for name, part in grouped(record.baselines, lambda row: row.baseline).items()
        },
        "readings": {
            name: _metrics(outcomes := outcomes_by_seed(part), available_metrics(task.kind, outcomes[0]))
            for name, part in by_source(rows)
        },
    }


def _slice_value(name: str, row: Prediction) -> str:
    return (row.slices or {}).get(name, "")


def _dev_figures(result: Result, dev: dict[int | None, list[Prediction]], metric: str) -> dict[str, object]:
    if not dev:
        return {}
    outcomes = [outcomes_by_seed(dev[number]) for number in range(len(result.candidates))]
    folds = selection.fold_weights(dev[0])
    eligible = [seeds for seeds, candidate in zip(outcomes, result.candidates, strict=True) if not candidate.screening]
    return {
        "dev_metric": metric,
        "candidates": [
            Candidate(
                settings=candidate.settings,
                screening=candidate.screening,
                dev=selection.dev_score(metric, seeds),
                folds=selection.fold_scores(metric, seeds, folds),
            )
            for seeds, candidate in zip(outcomes, result.candidates, strict=True)
        ],
        "cross_validated_dev": selection.cross_validated(metric, eligible, folds),
    }


def _metrics(seeds: Sequence[Outcomes], names: Sequence[str], threshold: float | None = None) -> dict[str, Metric]:
    found = measure(names, seeds)
    if threshold is not None:
        found["accuracy_at_threshold"] = estimate(Definition(partial(accuracy_at, threshold)), seeds)
    return {name: as_metric(name, each) for name, each in found.items()}


def as_metric(name: str, estimate: Estimate) -> Metric:
    if not math.isfinite(estimate.value):
        return Metric(value=None, low=None, high=None)
    low, high = interval(estimate)
    return Metric(
        value=estimate.value,
        low=low,
        high=high,
        p=_pearson_p(estimate.value, estimate.items) if name == "pearson_r" else None,
        by_seed=list(map(selection.defined, estimate.seeds.values)) if len(estimate.seeds.values) > 1 else None,
    )


def _pearson_p(r: float, items: int) -> float:
    """The textbook p value, which the paper reports. Unlike the interval, it takes items to be independent."""
    if items <= 2:
        return 1.0
    return 0.0 if abs(r) >= 1 else float(2 * stdtr(items - 2, -abs(r) * math.sqrt((items - 2) / (1 - r * r))))
