"""A paired comparison of two submissions' results, task by task: the regression gate, and a run's verdict."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.errors import HarnessError, InputError, quote, suggest
from harness.results.format import Result
from harness.results.store import CONTROL, Stored, outdated, read_submission
from harness.scoring.advice import advise
from harness.scoring.changes import changed_predictions, flipped_items
from harness.scoring.comparison import Comparison, SliceComparison, TaskComparison, Verdict
from harness.scoring.design import Cause
from harness.scoring.differences import Difference, fall_to_chance, holm, holm_level, is_at_chance
from harness.scoring.intervals import ALPHA
from harness.scoring.pairing import Pair, mismatch, paired
from harness.scoring.summary import as_metric
from harness.scoring.wording import sentences

__all__ = ["Comparison", "against_control", "compare", "significant_drops"]

_REMEDIES: dict[Cause, str] = {
    "seeds": "the seeds are too few for how much they disagree; add seeds",
    "templates": "the templates are too few for how much they disagree; add templates",
    "groups": "the groups of items are too few or too unequal; add items in new groups, or check `fields.group`",
    "rare class": "a rare class has too few items; add items of it, or test another metric",
}
_SCORING_NOISE = 1e-3
"""Another machine may move a score this much, without changing a prediction."""
_ROUNDING = 1e-12


def compare(
    base_folder: Path,
    new_folder: Path,
    margin: float = 0.0,
    exact: bool = False,
    only: Sequence[str] = (),
    metric: str | None = None,
    slices: bool = False,
) -> Comparison:
    if not 0 <= margin < math.inf:
        raise InputError("a margin is the size of a drop; write one such as 0.02")
    is_control = base_folder.resolve() == (new_folder / CONTROL).resolve()
    if is_control and _has_control(results := read_submission(new_folder)):
        return _with_control(new_folder, results, margin, exact, only, metric, slices)
    if is_control and not all(_unusable(stored, results) for stored in results.values()):
        raise InputError(f"{base_folder} is left from an earlier run; run the submission again, to its end")
    whole_base, whole_new = read_submission(base_folder), read_submission(new_folder)
    _check_tasks(only, base_folder, whole_base)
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
    if faults := [fault for task in shared if (fault := mismatch(base[task].result, new[task].result))]:
        raise InputError("\n".join(faults))
    pairs = [paired(base[task], new[task], metric, margin) for task in shared]
    rows = [*_judged(pairs, margin, exact, slices), *absent.values()]
    base_name, new_name = _name(whole_base), _name(whole_new)
    if base_name == new_name:
        base_name, new_name = "BASE", "NEW"
    for row in rows:
        row.against = base_name
    return _concluded(base_folder.name, new_folder.name, new_name, rows, whole_new, margin, exact)


def against_control(folder: Path, slices: bool = False) -> Comparison | None:
    """A submission's results against those of its control, or None if none of them names one.

    A task that can't be compared raises nothing. Its row and the text say why.
    """
    results = _readable(folder)
    return _with_control(folder, results, slices=slices) if _has_control(results) else None


def _readable(folder: Path) -> dict[str, Stored]:
    with suppress(InputError):
        return read_submission(folder, on_damage=lambda error: None)
    return {}


def _has_control(results: dict[str, Stored]) -> bool:
    return any(stored.result.control and not _unusable(stored, results) for stored in results.values())


def _with_control(
    folder: Path,
    results: dict[str, Stored],
    margin: float = 0.0,
    exact: bool = False,
    only: Sequence[str] = (),
    metric: str | None = None,
    slices: bool = False,
) -> Comparison:
    _check_tasks(only, folder, results)
    controls = _readable(folder / CONTROL)
    pairs, absent = [], []
    for task, stored in results.items():
        if (only and task not in only) or _is_dropped(stored.result, results):
            continue
        control = stored.result.control
        if reason := _unusable(stored, results):
            absent.append(TaskComparison(task=task, verdict="incomplete", reason=reason))
        elif not control or control.left_out:
            absent.append(TaskComparison(task=task, verdict="only in NEW", reason=control and control.left_out))
        else:
            try:
                pairs.append(paired(_current_control(stored.result, results, controls), stored, metric, margin))
            except HarnessError as error:
                # The text stands on pages that are shared, so it holds no private path.
                reason = str(error).replace(f"{folder}{os.sep}", "").removeprefix(f"{task}: ")
                absent.append(TaskComparison(task=task, verdict="not compared", reason=reason))
    rows = [*_judged(pairs, margin, exact, slices), *absent]
    for row in rows:
        control = results[row.task].result.control
        row.against = control.title if control else "a control"
    titles = dict.fromkeys(str(row.against) for row in rows if row.corrected)
    return _concluded(" and ".join(titles) or "its control", folder.name, _name(results), rows, results, margin, exact)


def _current_control(result: Result, siblings: dict[str, Stored], controls: dict[str, Stored]) -> Stored:
    stored = controls.get(result.task.name)
    assert result.control
    if not stored or stored.result.status != "complete":
        raise InputError("the control has no complete result; run the submission again")
    if (stored.result.submission.key, stored.result.fingerprint) != (result.control.key, result.fingerprint):
        raise InputError("the control's result is from another run; run the submission again")
    later = [other.result.control for other in siblings.values() if other.result.date > stored.result.date]
    if any(control and control.key not in (None, result.control.key) for control in later):
        raise InputError("the control has changed since this task ran; run the submission on it again")
    return stored


def _check_tasks(only: Sequence[str], folder: Path, results: dict[str, Stored]) -> None:
    for task in only:
        if task not in results:
            raise InputError(f"{folder} has no result for {quote(task)}; {suggest(task, results)}")


def _name(results: dict[str, Stored]) -> str:
    return max((stored.result for stored in results.values()), key=lambda result: result.date).submission.name


def _concluded(
    base: str,
    new: str,
    subject: str,
    rows: list[TaskComparison],
    results: dict[str, Stored],
    margin: float,
    exact: bool,
) -> Comparison:
    rows = sorted(rows, key=lambda row: row.task)
    for row in rows:
        if row.verdict in ("only in NEW", "not compared"):
            row.n, row.in_corpus = results[row.task].result.n, results[row.task].result.in_corpus
    is_open = any(row.fails or row.cause or row.verdict == "not compared" for row in rows)
    passed = not is_open and any(row.corrected for row in rows)
    text = "\n".join(sentences(rows, subject))
    return Comparison(base=base, new=new, margin=margin, exact=exact, passed=passed, text=text, tasks=rows)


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


def significant_drops(differences: Sequence[Difference], margin: float) -> list[bool]:
    """Which differences are significantly below minus the margin, corrected across them all."""
    corrected = holm([found.p(-margin) for found in differences])
    return [found.value < -margin and p < ALPHA for found, p in zip(differences, corrected, strict=True)]


def _judged(pairs: Sequence[Pair], margin: float, exact: bool, slices: bool) -> list[TaskComparison]:
    improvements = [pair.improvement for pair in pairs]
    corrected = holm([found.p() for found in improvements])
    rows = []
    for pair, p, drops in zip(pairs, corrected, significant_drops(improvements, margin), strict=True):
        row = _described(pair, len(pairs))
        level = holm_level(corrected)
        if drops and p >= ALPHA:  # Only the test against the margin found it, so the interval is that test's.
            level = holm_level(holm([found.p(-margin) for found in improvements]))
        row.difference, row.corrected = pair.difference(p), pair.difference(p, level)
        _judge(row, pair, p, drops, exact)
        is_settled = row.is_significant or _is_same(row) or pair.improvement.detectable(len(pairs)) < _SCORING_NOISE
        if row.cause or not (is_settled or row.at_chance):
            row.advice = advise(pair.improvement, pair.base.score.items, len(pairs))
        if slices:
            row.slices = _by_slice(pair)
        rows.append(row)
    return rows


def _described(pair: Pair, tests: int) -> TaskComparison:
    base, new, definition = pair.base, pair.new, pair.definition
    now_right, now_wrong = flipped_items(base.rows, new.rows, definition)
    chance = None if definition.has_paired_chance else pair.chance
    judges = {side.result.probe.judge_weights for side in (base, new) if side.result.probe}
    return TaskComparison(
        task=base.result.task.name,
        verdict="no detectable change",
        metric=pair.metric,
        lower_is_better=bool(definition.lower_is_better),
        is_share=definition.floor == 0,
        n=base.score.items,
        limit=new.result.limit,
        base=as_metric(base.score),
        new=as_metric(new.score),
        detectable_drop=pair.margin + pair.improvement.detectable(tests),
        changed=changed_predictions(base, new),
        now_right=now_right,
        now_wrong=now_wrong,
        is_graded=any(abs(definition.merit(row)) not in (0, 1) for row in base.rows),
        weakness=pair.improvement.weakness,
        at_chance=chance is not None and all(is_at_chance(side.score, chance) for side in (base, new)),
        other_judge=definition.is_judged and len(judges) > 1,
        one_sample=base.result.one_sample or new.result.one_sample,
        in_base_corpus=base.result.in_corpus,
        in_corpus=new.result.in_corpus,
    )


def _is_same(row: TaskComparison) -> bool:
    assert row.difference
    return not row.changed and abs(row.difference.value or 0) < _SCORING_NOISE


def _judge(row: TaskComparison, pair: Pair, p: float, drops: bool, exact: bool) -> None:
    found, old = pair.improvement, pair.base.score
    fall = abs(old.value) if pair.chance is None else fall_to_chance(old, pair.chance, row.lower_is_better)
    is_blind = not found.testable or (row.detectable_drop or 0) >= fall
    is_worse = found.value < -pair.margin - _ROUNDING
    if drops:
        row.verdict = "drop"
    elif exact and row.changed:
        row.verdict, row.reason = "changed", f"{row.changed:,} predictions differ"
    elif not _is_same(row) and (not found.testable or (is_worse and is_blind)):
        row.verdict, row.cause, row.reason = "can't be tested", found.weakness, _REMEDIES[found.weakness]
    elif p < ALPHA:
        row.verdict = "gain" if found.value > 0 else "drop within the margin"
    elif is_blind and not exact:
        row.reason = f"even a fall to chance could go undetected, since {_REMEDIES[found.weakness]}"


def _by_slice(pair: Pair) -> list[SliceComparison]:
    parts = pair.slices()
    corrected = holm([part.improvement.p() for part in parts.values()])
    rows = []
    for ((name, value), part), p in zip(parts.items(), corrected, strict=True):
        verdict: Verdict = "no detectable change" if part.improvement.testable else "can't be tested"
        if p < ALPHA:
            verdict = "gain" if part.improvement.value > 0 else "drop"
        rows.append(
            SliceComparison(
                name=name,
                value=value,
                n=part.new.score.items,
                verdict=verdict,
                base=as_metric(part.base.score),
                new=as_metric(part.new.score),
                corrected=part.difference(p, holm_level(corrected)),
            )
        )
    return rows
