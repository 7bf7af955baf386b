"""Results as the site sees them: rows, tasks, and which results can be ranked together."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.hashing import digest
from harness.kinds.metrics import Vector
from harness.results.format import Result
from harness.scoring.comparison import Comparison
from harness.scoring.intervals import Estimate
from harness.scoring.scales import Scale, masking_of
from harness.site.cache import SiteCache
from harness.site.measuring import Measured
from harness.specs.shipped import shipped
from harness.types import Label

EARLIER = "earlier version"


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
    stamp: str
    unranked: str | None = None
    """Why it can't be ranked."""
    control: Result | None = None
    estimates: dict[str, Estimate] = field(default_factory=dict)
    merits: dict[str, Vector] = field(default_factory=dict)
    confusion: Counter[tuple[Label, Label | None]] = field(default_factory=Counter)
    items_page: str | None = None

    @property
    def is_current(self) -> bool:
        return self.result.status == "complete" and self.unranked != EARLIER


@dataclass(eq=False)
class SubmissionRow:
    """One submission's folder."""

    name: str
    folder: Path
    latest: Result
    is_local: bool
    comparison: Comparison | None = None
    """With its control."""
    study_page: str | None = None
    needs_check: bool = False
    """Whether its results' files have yet to be checked for damage."""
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
    def is_first_arm(self) -> bool:
        return self.latest.submission.arms[:1] == [self.latest.submission.name]

    @property
    def parameters(self) -> int | None:
        return self.latest.model.parameters if self.latest.model else None


@dataclass(eq=False)
class TaskResults:
    reference: Result
    """The result that speaks for the task: the newest with the commonest fingerprint."""
    entries: list[Entry]
    ids: list[str] = field(default_factory=list)
    """In the order of the entries' `merits`."""

    @property
    def name(self) -> str:
        return self.reference.task.name

    @property
    def title(self) -> str:
        return self.reference.task.title

    @property
    def page(self) -> str:
        return f"task.{slug(self.name)}.html"

    @property
    def source_of_baselines(self) -> Result:
        """Each probed row has its own controls, and those of the best one stand under the board."""
        ranked = [entry.result for entry in self.entries if entry.result.probe and not entry.unranked]
        return max(ranked, key=lambda result: result.metrics[result.leading].value or 0, default=self.reference)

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


def by_task(rows: Iterable[SubmissionRow], cache: SiteCache) -> list[TaskResults]:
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
        _measure_task(task, hashes_ids, cache)
    return tasks


def _measure_task(task: TaskResults, hashes_ids: bool, cache: SiteCache) -> None:
    """The reference goes first, since a result is ranked only if it has that one's items."""
    expected, wanted = None, task.metrics
    for entry in sorted(task.entries, key=lambda entry: entry.result is not task.reference):
        if entry.result.status != "complete":
            continue
        metrics = () if entry.unranked else wanted
        settings = metrics, hashes_ids, entry.row.needs_check
        measure = partial(Measured.of, entry.folder, entry.result, *settings)
        measured = cache.get(entry.folder, Measured, [entry.stamp, *settings], measure)
        items = entry.result.fingerprint, measured.items
        if not expected:
            expected, task.ids = items, measured.ids
        entry.confusion = Counter({(label, answer): count for label, answer, count in measured.confusion})
        if items == expected:
            entry.estimates, entry.merits = measured.estimates(), measured.merits()
        elif not entry.unranked:
            entry.unranked = "other items"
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
