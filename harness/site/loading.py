"""Reading folders of results into rows."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from harness import files
from harness.errors import InputError
from harness.kinds.base import KINDS
from harness.results.format import Result
from harness.results.privacy import public_result
from harness.results.store import (
    CONTROL,
    OVERALL_BEST,
    OnDamage,
    Stored,
    outdated,
    read_record,
    read_submission,
    refuse,
    result_folders,
    submission_folders,
)
from harness.scoring.summary import with_current_intervals
from harness.site.cache import SiteCache
from harness.site.controls import add_control, add_control_among
from harness.site.entries import EARLIER, Entry, SubmissionRow


def load_rows(
    folders: Sequence[Path], beside: Path | None, on_damage: OnDamage, cache: SiteCache
) -> tuple[list[SubmissionRow], list[str]]:
    """A row for each submission in the folders and in the published results `beside` them, and what was left out."""
    rows: dict[str, SubmissionRow] = {}
    damaged: list[str] = []
    # Where damage stops everything, files can be checked when they are measured, which saves reading them twice.
    checks_later = on_damage is refuse

    def leave_out(results: Path, error: InputError) -> None:
        on_damage(error)
        damaged.append(str(error).replace(f"{results}{os.sep}", ""))

    for results in {folder.resolve(): folder for folder in [*folders, *filter(None, [beside])]}.values():
        is_local = results in folders
        found = submission_folders(results)
        if is_local and not found:
            problem = "holds no SUBMISSION/TASK/result.json" if results.is_dir() else "is not a folder"
            raise InputError(f"{results} {problem}; name the folder that `harness run` wrote to, such as runs")
        checks = is_local and not files.lacks_dev_predictions(results)
        read = partial(_read, on_damage=partial(leave_out, results), checks_lines=checks, cache=cache)
        # A site may be shared, and an absolute path may hold a login.
        place = "published" if not is_local else results.name if results.is_absolute() else results
        for folder in found:
            names = (folder.name, f"{folder.name} ({place})")
            name = next((name for name in names if name not in rows), f"{folder.name} ({len(rows)})")
            if stored := read(folder, checks_lines=checks and not checks_later):
                rows[name] = row = _row(name, folder, stored, is_local and beside is not None, cache)
                row.needs_check = checks and checks_later
                _add_overall_best(row, read(folder / OVERALL_BEST))
                # The verdict says so if a control can't be read.
                add_control(row, read(folder / CONTROL, on_damage=lambda error: None, checks_lines=False), cache)
    for row in rows.values():
        add_control_among(row, list(rows.values()), cache)
    return list(rows.values()), damaged


class _Sound(BaseModel):
    """Says that all of a result's files could be read."""

    n: int


def _read(folder: Path, on_damage: OnDamage, checks_lines: bool, cache: SiteCache) -> dict[str, Stored]:
    """A submission's sound results, without what an older harness left in them that is private."""

    def check(place: Path) -> _Sound:
        return _Sound(n=read_record(place).result.n)

    found = {}
    for task, stored in read_submission(folder, on_damage).items() if result_folders(folder) else ():
        try:
            if checks_lines:
                stamp = cache.stamp(stored.folder, stored.result)
                cache.get(stored.folder, _Sound, [stamp], partial(check, stored.folder))
            result = with_current_intervals(stored)
        except InputError as error:
            on_damage(error)
        else:
            found[task] = Stored(stored.folder, public_result(result))
    return found


def _row(name: str, folder: Path, stored: dict[str, Stored], is_local: bool, cache: SiteCache) -> SubmissionRow:
    results = [each.result for each in stored.values()]
    latest = max(results, key=lambda result: (result.status == "complete", result.date))
    row = SubmissionRow(name, folder, latest, is_local)
    row.entries = {
        task: Entry(row, each.folder, each.result, cache.stamp(each.folder, each.result), _unranked(each, results))
        for task, each in stored.items()
    }
    return row


def _add_overall_best(row: SubmissionRow, stored: dict[str, Stored]) -> None:
    row.overall_best = {
        task: each.result
        for task, each in stored.items()
        if each.result.status == "complete" and each.result.submission.key == row.latest.submission.key
    }


def _unranked(stored: Stored, siblings: Sequence[Result]) -> str | None:
    result = stored.result
    if result.status != "complete":
        return result.status
    if not KINDS.get(result.task.kind):
        return f"its kind, {result.task.kind}, is not installed"
    if outdated(result, siblings):
        return EARLIER
    return f"--limit {result.limit}" if result.limit else "ablation" if result.is_ablation else None
