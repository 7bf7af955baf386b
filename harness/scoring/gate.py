"""The regression gate: a paired comparison of two submissions' results, task by task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from harness.errors import InputError, quote, suggest
from harness.kinds.base import KINDS, kind_of
from harness.kinds.metrics import outcomes_by_seed
from harness.results.format import Metric, Result, leading_metric
from harness.results.privacy import with_same_ids
from harness.results.store import Stored, outdated, read_predictions, read_submission
from harness.scoring.changes import changed_predictions, flipped_items
from harness.scoring.design import Cause
from harness.scoring.differences import Difference, fall_to_chance, holm, improvement
from harness.scoring.intervals import ALPHA, Estimate, estimate
from harness.scoring.scales import masking_of
from harness.scoring.summary import as_metric

Verdict = Literal[
    "no detectable change",
    "gain",
    "drop",
    "drop within the margin",
    "can't be tested",
    "changed",
    "missing",
    "incomplete",
    "only in NEW",
]
_FAILING = ("drop", "changed", "missing", "incomplete")
_REMEDIES: dict[Cause, str] = {
    "seeds": "the seeds are too few for how much they disagree; add seeds",
    "groups": "the groups of items are too few or too unequal; add items in new groups, or check `fields.group`",
    "rare class": "a rare class has too few items; add items of it, or test another metric",
}
_SCORING_NOISE = 1e-3
"""Another machine may move a score this much, without changing a prediction."""
_ROUNDING = 1e-12


class TaskComparison(BaseModel):
    task: str
    verdict: Verdict
    reason: str | None = None
    cause: Cause | None = None
    """Why it can't be tested."""
    metric: str | None = None
    lower_is_better: bool = False
    n: int | None = None
    base: Metric | None = None
    new: Metric | None = None
    difference: Metric | None = None
    """NEW minus BASE. Its p is corrected across the tasks."""
    detectable_drop: float | None = None
    changed: int | None = None
    now_right: list[str] = []
    now_wrong: list[str] = []
    is_graded: bool = False
    """Whether those items are better and worse by degrees, and not right and wrong."""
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

    @property
    def exit_status(self) -> int:
        """A real failure comes before what can't be tested."""
        return 0 if self.passed else 1 if any(row.fails for row in self.tasks) else 2


@dataclass(frozen=True)
class _Test:
    row: TaskComparison
    improvement: Difference
    level_margin: float
    """Where the test is of a ratio, the margin of the larger score's logarithm, which the test leaves out."""
    is_blind: bool
    """Whether even a fall to chance could go undetected."""


def compare(
    base_folder: Path,
    new_folder: Path,
    margin: float = 0.0,
    exact: bool = False,
    only: Sequence[str] = (),
    metric: str | None = None,
) -> Comparison:
    if not 0 <= margin < math.inf:
        raise InputError("a margin is the size of a drop; write one such as 0.02")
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
    tests = [_compare_task(base[task], new[task], metric, margin, len(shared)) for task in shared]
    improvements = [test.improvement for test in tests]
    corrected = holm([found.p() for found in improvements])
    for test, p, drops in zip(tests, corrected, significant_drops(improvements, margin), strict=True):
        _judge(test, p, drops, margin, exact)
    rows = sorted([*(test.row for test in tests), *absent.values()], key=lambda row: row.task)
    passed = not any(row.fails or row.cause for row in rows)
    return Comparison(base=base_folder.name, new=new_folder.name, margin=margin, exact=exact, passed=passed, tasks=rows)


def _judge(test: _Test, p: float, drops: bool, margin: float, exact: bool) -> None:
    row, found = test.row, test.improvement
    shown = found.reversed() if row.lower_is_better else found
    low, high = shown.interval
    if test.level_margin and low * high > 0:
        # The difference is the level times the relative change, so their margins add up in logarithms.
        logs = (math.log(end / shown.value) for end in (low, high))
        low, high = (shown.value * math.exp(math.copysign(math.hypot(log, test.level_margin), log)) for log in logs)
    row.difference = Metric(value=shown.value, low=low, high=high, p=p)
    is_same = not row.changed and abs(found.value) < _SCORING_NOISE
    is_worse = found.value < -margin - _ROUNDING
    if drops:
        row.verdict = "drop"
    elif exact and row.changed:
        row.verdict, row.reason = "changed", f"{row.changed:,} predictions differ"
    elif not is_same and (not found.testable or (is_worse and test.is_blind)):
        row.verdict, row.cause, row.reason = "can't be tested", found.weakness, _REMEDIES[found.weakness]
    elif p < ALPHA:
        row.verdict = "gain" if found.value > 0 else "drop within the margin"
    elif test.is_blind and not exact:
        row.reason = f"even a fall to chance could go undetected, since {_REMEDIES[found.weakness]}"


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


def _as_a_ratio(old: Estimate, new: Estimate) -> tuple[Estimate, Estimate]:
    """Two perplexities whose difference is as significant as that of their logarithms, where a hard text cancels."""
    slope = (
        old.value if math.isclose(old.value, new.value) else (new.value - old.value) / math.log(new.value / old.value)
    )
    first, second = (replace(each, influence=each.influence * slope / each.value) for each in (old, new))
    return first, second


def _compare_task(base: Stored, new: Stored, metric: str | None, margin: float, tests: int) -> _Test:
    task = base.result.task
    before, after = with_same_ids(*(read_predictions(stored.folder, stored.result) for stored in (base, new)))
    if {(row.id, row.group, row.label) for row in before} != {(row.id, row.group, row.label) for row in after}:
        raise InputError(f"{base.folder} and {new.folder} have one fingerprint but other items; one of them is damaged")
    outcomes = outcomes_by_seed(before), outcomes_by_seed(after)
    if not KINDS.get(task.kind):
        raise InputError(f'{task.name} is of the kind "{task.kind}"; install the plug-in that has it')
    # A result may be older than the storing of its metrics' directions.
    described = new.result if new.result.higher_is_better else base.result
    first, second = (kind_of(described).metrics(described, seeds) for seeds in outcomes)
    shared = [name for name in first if name in second and name != "pearson_r"]
    if not shared:
        raise InputError(f"{task.name}: these results have no metric in common; run both with the same method")
    metric = metric or leading_metric(task.primary, shared)
    if metric not in shared:
        raise InputError(f"{task.name}: these results can't be compared on {quote(metric)}; {suggest(metric, shared)}")
    if masking_of(base.result, metric) != masking_of(new.result, metric):
        raise InputError(
            f"{task.name}: a masked LM's {metric} comes from pseudo-log-likelihoods, and compares only with that of "
            "another masked LM with the same `masking`; leave the task out with --task"
        )
    definition = first[metric]
    if margin >= 1 and definition.floor is not None:
        raise InputError(f"{task.name}: {metric} runs up to 1, so write a margin of 0.02 for two points")
    old = estimate(definition, outcomes[0], base.result.one_sample)
    fresh = estimate(second[metric], outcomes[1], new.result.one_sample)
    if not (math.isfinite(old.value) and math.isfinite(fresh.value)):
        raise InputError(f"{task.name}: {metric} is undefined on these {old.items} items; run both on more of them")
    if (lower_is_better := definition.lower_is_better) is None:
        raise InputError(
            f"{task.name}: neither result says whether higher is better for {quote(metric)}; "
            "set `higher_is_better` in lm-eval's task if it is missing there, and run NEW again"
        )
    pair, level_margin = (old, fresh), 0.0
    if definition.is_geometric and not margin:
        pair, larger = _as_a_ratio(old, fresh), max(old, fresh, key=lambda each: each.value)
        level_margin = math.log((as_metric(larger).high or larger.value) / larger.value)
    found = improvement(*reversed(pair))
    detectable = margin + found.detectable(tests)
    now_right, now_wrong = flipped_items(before, after, definition)
    row = TaskComparison(
        task=task.name,
        verdict="no detectable change",
        metric=metric,
        lower_is_better=lower_is_better,
        n=old.items,
        base=as_metric(old),
        new=as_metric(fresh),
        detectable_drop=detectable,
        changed=changed_predictions(before, after),
        now_right=now_right,
        now_wrong=now_wrong,
        is_graded=any(abs(definition.merit(row)) not in (0, 1) for row in before),
        one_sample=base.result.one_sample or new.result.one_sample,
    )
    chance = definition.chance(base.result, outcomes[0][0])
    fall = abs(old.value) if chance is None else fall_to_chance(old, chance, lower_is_better)
    return _Test(row, found, level_margin, is_blind=not found.testable or detectable >= fall)
