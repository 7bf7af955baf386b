"""Results as the site sees them: rows, tasks, and which results can be ranked together."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.errors import InputError
from harness.hashing import digest
from harness.kinds.base import KINDS, kind_of
from harness.kinds.metrics import outcomes_by_seed
from harness.results.format import Prediction, Result
from harness.results.privacy import public_result, with_hashed_ids
from harness.results.store import (
    OVERALL_BEST,
    OnDamage,
    Stored,
    outdated,
    read_predictions,
    read_record,
    read_submission,
    result_folders,
    submission_folders,
)
from harness.scoring.intervals import Estimate, estimate
from harness.scoring.scales import Scale, masking_of
from harness.scoring.summary import with_current_intervals
from harness.specs.shipped import shipped
from harness.types import Label


def slug(name: str) -> str:
    """A part of a file name that is safe in a link and on any file system, and is different for each name."""
    if re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name) and len(name) <= 60:
        return name
    return f"{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-')[:40]}_{digest(name)[:8]}"


@dataclass(eq=False)
class Entry:
    """One row's result on one task."""

    row: "SubmissionRow"
    folder: Path
    result: Result
    unranked: str | None = None
    """Why it can't be ranked."""
    estimates: dict[str, Estimate] = field(default_factory=dict)
    confusion: Counter[tuple[Label, Label | None]] = field(default_factory=Counter)
    items_page: str | None = None


@dataclass(eq=False)
class SubmissionRow:
    """One submission's folder."""

    name: str
    latest: Result
    is_local: bool
    entries: dict[str, Entry] = field(default_factory=dict)
    overall_best: dict[str, Result] = field(default_factory=dict)

    @property
    def title(self) -> str:
        submission = self.latest.submission
        return submission.title if self.name == submission.name else f"{submission.title} [{self.name}]"

    @property
    def page(self) -> str:
        return f"submission.{slug(self.name)}.html"

    @property
    def origin(self) -> str:
        marks = {entry.result.run_by for entry in self.entries.values()}
        return "" if marks == {None} else "run by the project" if marks == {"project"} else "self-reported"

    @property
    def parameters(self) -> int | None:
        return self.latest.model.parameters if self.latest.model else None


@dataclass(eq=False)
class TaskResults:
    reference: Result
    """The result that speaks for the task: the newest with the commonest fingerprint."""
    entries: list[Entry]

    @property
    def name(self) -> str:
        return self.reference.task.name

    @property
    def page(self) -> str:
        return f"task.{slug(self.name)}.html"

    def scale(self, metric: str) -> Scale:
        return Scale.of(self.reference, metric)

    @property
    def overlap(self) -> int:
        return self.reference.data.overlap.get("items", 0) if self.reference.data else 0

    @property
    def metrics(self) -> tuple[str, str]:
        """The primary metric, and the one for methods that can't give it."""
        primary = self.reference.task.primary
        others = (e.result.leading for e in self.entries if not e.unranked and e.result.leading != primary)
        return primary, next(others, primary)


def load_rows(
    folders: Sequence[Path], beside: Path | None, on_damage: OnDamage
) -> tuple[list[SubmissionRow], list[str]]:
    """A row for each submission in the folders and in the published results `beside` them, and what was left out."""
    rows: dict[str, SubmissionRow] = {}
    damaged: list[str] = []

    def leave_out(results: Path, error: InputError) -> None:
        on_damage(error)
        damaged.append(str(error).replace(f"{results}{os.sep}", ""))

    for results in {folder.resolve(): folder for folder in [*folders, *filter(None, [beside])]}.values():
        is_local = results in folders
        found = submission_folders(results)
        if is_local and not found:
            problem = "holds no SUBMISSION/TASK/result.json" if results.is_dir() else "is not a folder"
            raise InputError(f"{results} {problem}; name the folder that `harness run` wrote to, such as runs")
        for folder in found:
            names = (folder.name, f"{folder.name} ({results if is_local else 'published'})")
            name = next((name for name in names if name not in rows), f"{folder.name} ({len(rows)})")
            read = partial(_read, on_damage=partial(leave_out, results), checks_lines=is_local)
            if stored := read(folder):
                best = read(folder / OVERALL_BEST) if result_folders(folder / OVERALL_BEST) else {}
                rows[name] = _row(name, stored, best, is_local=is_local and beside is not None)
    return list(rows.values()), damaged


def _read(folder: Path, on_damage: OnDamage, checks_lines: bool) -> dict[str, Stored]:
    """A submission's sound results, without what an older harness left in them that is private."""
    found = {}
    for task, stored in read_submission(folder, on_damage).items():
        try:
            if checks_lines:
                read_record(stored.folder)
            result = with_current_intervals(stored)
        except InputError as error:
            on_damage(error)
        else:
            found[task] = Stored(stored.folder, public_result(result))
    return found


def _row(name: str, stored: dict[str, Stored], overall_best: dict[str, Stored], is_local: bool) -> SubmissionRow:
    results = [each.result for each in stored.values()]
    row = SubmissionRow(name, max(results, key=lambda result: (result.status == "complete", result.date)), is_local)
    row.entries = {
        task: Entry(row, each.folder, each.result, _unranked(each, results)) for task, each in stored.items()
    }
    row.overall_best = {
        task: each.result
        for task, each in overall_best.items()
        if each.result.status == "complete" and each.result.submission.key == row.latest.submission.key
    }
    return row


def _unranked(stored: Stored, siblings: Sequence[Result]) -> str | None:
    result = stored.result
    if result.status != "complete":
        return result.status
    if not KINDS.get(result.task.kind):
        return f"its kind, {result.task.kind}, is not installed"
    if outdated(result, siblings):
        return "earlier version"
    return f"--limit {result.limit}" if result.limit else "ablation" if result.is_ablation else None


def by_task(rows: Iterable[SubmissionRow]) -> list[TaskResults]:
    """Reads each result's predictions in turn, and keeps only what the pages need of them."""
    grouped: dict[str, list[Entry]] = {}
    for row in rows:
        for name, entry in row.entries.items():
            grouped.setdefault(name, []).append(entry)
    tasks = [TaskResults(_reference(grouped[name]), grouped[name]) for name in sorted(grouped)]
    # Users' own tasks are published with hashed ids, and only rows that name their items alike can be paired.
    published = {entry.result.task.reference for task in tasks for entry in task.entries if entry.result.run_by}
    hashes_ids = bool(published - shipped("tasks").keys())
    for task in tasks:
        _measure_task(task, hashes_ids)
    return tasks


def _measure_task(task: TaskResults, hashes_ids: bool) -> None:
    """The reference goes first, since a result is ranked only if it has that one's items."""
    expected = None
    for entry in sorted(task.entries, key=lambda entry: entry.result is not task.reference):
        if entry.result.status == "complete":
            rows = read_predictions(entry.folder, entry.result)
            predictions = with_hashed_ids(rows) if hashes_ids else rows
            items = entry.result.fingerprint, {(row.id, row.group, row.label) for row in predictions}
            expected = expected or items
            if not entry.unranked and items != expected:
                entry.unranked = "other items"
            _measure(entry, task, predictions)
    _rank_one_sort_of_likelihood(task)


def _rank_one_sort_of_likelihood(task: TaskResults) -> None:
    """Losses are ranked among decoders or, if there is none, among the masked LMs of the commonest masking."""
    sorts = {entry: masking_of(entry.result, entry.result.leading) for entry in task.entries if not entry.unranked}
    counts = Counter(sort for entry, sort in sorts.items() if task.metrics[0] in entry.estimates)
    ranked = None if None in counts else max(sorted(counts, key=str), key=counts.__getitem__, default=None)
    for entry, sort in sorts.items():
        if sort and sort != ranked:
            entry.unranked, entry.estimates = f"pseudo-log-likelihood ({sort})", {}


def _reference(entries: Sequence[Entry]) -> Result:
    votes = Counter(entry.result.fingerprint for entry in entries if not entry.unranked)
    return max(
        entries,
        key=lambda entry: (not entry.unranked, votes[entry.result.fingerprint], entry.result.n > 0, entry.result.date),
    ).result


def _measure(entry: Entry, task: TaskResults, predictions: Sequence[Prediction]) -> None:
    entry.confusion = Counter((row.label, row.prediction) for row in predictions)
    if not entry.unranked:
        seeds = outcomes_by_seed(predictions)
        definitions = kind_of(entry.result).metrics(entry.result, seeds)
        entry.estimates = {
            name: estimate(definitions[name], seeds, entry.result.one_sample)
            for name in task.metrics
            if name in definitions
        }
