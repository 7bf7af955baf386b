"""The regression gate: a paired comparison of two submissions' results, task by task."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from harness.errors import InputError, quote, suggest
from harness.results.format import Metric, Prediction, Result, fallback_metric
from harness.results.store import Stored, outdated, read_predictions, read_submission
from harness.scoring.bootstrap import (
    ALPHA,
    Difference,
    Estimate,
    detectable,
    difference,
    flip_size,
    holm,
    interval,
    measure,
)
from harness.scoring.metrics import available_metrics, outcomes_by_seed

Verdict = Literal[
    "no detectable change", "gain", "drop", "drop within the margin", "changed", "missing", "incomplete", "only in NEW"
]
_FAILING = ("drop", "changed", "missing", "incomplete")


class TaskComparison(BaseModel):
    task: str
    verdict: Verdict
    reason: str | None = None
    metric: str | None = None
    n: int | None = None
    base: Metric | None = None
    new: Metric | None = None
    difference: Metric | None = None
    """NEW minus BASE. Its p is corrected across the tasks."""
    detectable_drop: float | None = None
    changed: int | None = None
    now_right: list[str] = []
    now_wrong: list[str] = []
    one_sample: bool = False

    @property
    def fails(self) -> bool:
        return self.verdict in _FAILING


class Comparison(BaseModel):
    base: str
    new: str
    margin: float
    exact: bool
    passed: bool
    tasks: list[TaskComparison]


def compare(
    base_folder: Path,
    new_folder: Path,
    margin: float = 0.0,
    exact: bool = False,
    only: Sequence[str] = (),
    metric: str | None = None,
) -> Comparison:
    whole_base, whole_new = read_submission(base_folder), read_submission(new_folder)
    for task in only:
        if task not in whole_base:
            raise InputError(f"{base_folder} has no result for {quote(task)}; {suggest(task, whole_base)}")
    base, new = ({t: s for t, s in whole.items() if not only or t in only} for whole in (whole_base, whole_new))
    for stored in base.values():
        if reason := _unusable(stored, whole_base):
            raise InputError(f"{stored.folder} can't be a BASE: {reason}; run it again")
    absent: dict[str, TaskComparison] = {}
    for task in base:
        if task not in new:
            absent[task] = TaskComparison(task=task, verdict="missing", reason="NEW has no result for it")
        elif _is_dropped(new[task].result, whole_new):
            absent[task] = TaskComparison(task=task, verdict="missing", reason="NEW's submission no longer lists it")
        elif reason := _unusable(new[task], whole_new):
            absent[task] = TaskComparison(task=task, verdict="incomplete", reason=reason)
    for task in new.keys() - base.keys():
        reason = None if new[task].result.status == "complete" else _unusable(new[task], whole_new)
        absent[task] = TaskComparison(task=task, verdict="incomplete" if reason else "only in NEW", reason=reason)
    shared = [task for task in base if task not in absent]
    if faults := [fault for task in shared if (fault := _mismatch(base[task].result, new[task].result))]:
        raise InputError("\n".join(faults))
    pairs = [_compare_task(base[task], new[task], metric, margin, len(shared)) for task in shared]
    differences = [found for _, found in pairs]
    corrected = holm([found.p() for found in differences])
    for (row, found), p, drops in zip(pairs, corrected, significant_drops(differences, margin), strict=True):
        row.difference = Metric(value=found.value, low=found.interval[0], high=found.interval[1], p=p)
        if drops:
            row.verdict = "drop"
        elif exact and row.changed:
            row.verdict, row.reason = "changed", f"{row.changed:,} predictions differ"
        elif p < ALPHA:
            row.verdict = "gain" if found.value > 0 else "drop within the margin"
    rows = sorted([*(row for row, _ in pairs), *absent.values()], key=lambda row: row.task)
    passed = not any(row.fails for row in rows)
    return Comparison(base=base_folder.name, new=new_folder.name, margin=margin, exact=exact, passed=passed, tasks=rows)


def significant_drops(differences: Sequence[Difference], margin: float) -> list[bool]:
    """Which differences are significantly below minus the margin, corrected across them all."""
    corrected = holm([found.p(-margin) for found in differences])
    return [found.value < -margin and p < ALPHA for found, p in zip(differences, corrected, strict=True)]


def _is_dropped(result: Result, siblings: dict[str, Stored]) -> bool:
    """Whether a later run left this result behind, because its task had been taken out of the submission."""
    later = [other.result.submission for other in siblings.values() if other.result.date > result.date]
    return result.submission.lists(result.task) and not all(each.lists(result.task) for each in later)


def _unusable(stored: Stored, siblings: dict[str, Stored]) -> str | None:
    if stored.result.status != "complete":
        return f"its status is {stored.result.status} ({stored.result.error})"
    if outdated(stored.result, [other.result for other in siblings.values()]):
        return "it is from an earlier version of the submission than the folder's other results"
    return None


def _mismatch(base: Result, new: Result) -> str | None:
    if base.fingerprint == new.fingerprint:
        return None
    assert base.data and new.data
    opening = f"{base.task.name}: the fingerprints differ ({base.fingerprint} and {new.fingerprint})"
    if base.limit != new.limit:
        runs = [f"--limit {result.limit}" if result.limit else "all items" for result in (base, new)]
        return f"{opening}: BASE ran with {runs[0]} and NEW with {runs[1]}; run both alike"
    old_parts, new_parts = base.data.parts, new.data.parts
    parts = [part for part in old_parts | new_parts if old_parts.get(part) != new_parts.get(part)]
    sizes = f" (BASE has {base.n:,} test items and NEW has {new.n:,})" if base.n != new.n else ""
    return f"{opening} in: {', '.join(parts)}{sizes}; run both on the same version of the task"


def _compare_task(
    base: Stored, new: Stored, metric: str | None, margin: float, tests: int
) -> tuple[TaskComparison, Difference]:
    task = base.result.task
    before, after = (read_predictions(stored.folder, stored.result) for stored in (base, new))
    if {(row.id, row.group, row.label) for row in before} != {(row.id, row.group, row.label) for row in after}:
        raise InputError(f"{base.folder} and {new.folder} have one fingerprint but other items; one of them is damaged")
    outcomes = outcomes_by_seed(before), outcomes_by_seed(after)
    first, second = (available_metrics(task.kind, seeds[0]) for seeds in outcomes)
    shared = [name for name in first if name in second and name not in ("pearson_r", "perplexity")]
    metric = metric or (task.primary if task.primary in shared else fallback_metric(task.kind))
    if metric not in shared:
        raise InputError(f"{task.name}: these results can't be compared on {quote(metric)}; {suggest(metric, shared)}")
    old, fresh = (measure([metric], seeds)[metric] for seeds in outcomes)
    if not math.isfinite(old.value):
        raise InputError(f"{task.name}: {metric} is undefined on these {old.items} items; run both on more of them")
    found = difference(fresh, old)
    if old.groups < 2 and found.value < -margin:
        raise InputError(f"{task.name}: NEW scores lower, but one group of items can't be tested; check `fields.group`")
    was_right, is_right = _share_right(before), _share_right(after)
    row = TaskComparison(
        task=task.name,
        verdict="no detectable change",
        metric=metric,
        n=old.items,
        base=_metric(old),
        new=_metric(fresh),
        detectable_drop=margin + detectable(found, 0 if old.floor is None else flip_size(metric, *outcomes), tests),
        changed=len({key[:2] for key in _answers(before) ^ _answers(after)}),
        now_right=[item for item in was_right if is_right[item] > was_right[item]],
        now_wrong=[item for item in was_right if is_right[item] < was_right[item]],
        one_sample=base.result.one_sample or new.result.one_sample,
    )
    return row, found


def _metric(found: Estimate) -> Metric:
    low, high = interval(found)
    return Metric(value=found.value, low=low, high=high)


def _share_right(rows: Sequence[Prediction]) -> dict[str, float]:
    """For each item, the share of seeds that answered it rightly."""
    seeds, right = Counter(row.id for row in rows), Counter(row.id for row in rows if row.prediction == row.label)
    return {item: right[item] / count for item, count in seeds.items()}


def _answers(rows: Sequence[Prediction]) -> set[tuple[object, ...]]:
    return {(row.id, row.seed, row.prediction, row.prediction_norm, _details(row)) for row in rows}


def _details(row: Prediction) -> object:
    """A result holds no written text, but what was counted in it changes with it."""
    if row.values:
        return tuple(round(value, 3) for value in row.values.values())
    return row.readings[row.source].ngrams if row.readings and row.source else None
