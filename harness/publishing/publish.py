"""Checking results against their tasks and their own predictions, and copying them to the published ones."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.kinds.base import Task
from harness.results.format import Prediction, Result
from harness.results.privacy import hashed, is_hashed, with_hashed_ids, with_numbered_checkpoints
from harness.results.store import (
    CONTROL,
    OVERALL_BEST,
    Record,
    Stored,
    archive_previous,
    displaced_results,
    displaced_since,
    outdated,
    read_record,
    read_result,
    read_submission,
    result_folders,
    set_aside,
    write_record,
)
from harness.runs.record import data_info, task_info
from harness.scoring import selection
from harness.scoring.scales import Scale
from harness.scoring.summary import grouped, summarise, with_current_intervals
from harness.specs.shipped import shipped
from harness.tasks.dataset import Dataset, load_dataset
from harness.tasks.loading import load_task
from harness.types import Example, Progress

_BASELINE_TOLERANCE = 0.01
"""The shallow model's fit moves a little between versions of scikit-learn."""


def check_results(
    folders: Sequence[Path], own_tasks: Sequence[Task], progress: Progress, allow_code: bool = False
) -> dict[Path, Record]:
    """The checked records, each by its path within a results folder."""
    known = {task.name: task for task in own_tasks}

    @cache
    def dataset_of(name: str) -> Dataset | None:
        task = known.get(name) or (load_task(name) if name in shipped("tasks") else None)
        return load_dataset(task, None, progress, allow_code) if task else None

    records: dict[Path, Record] = {}
    for folder in folders:
        found = read_submission(folder)
        if CONTROL in (folder.resolve().name, folder.resolve().parent.name):
            raise InputError(f"{folder} is a control, and is published with its submission; name that one's folder")
        for place, part in _places(folder, found):
            record = read_record(place)
            result = with_current_intervals(Stored(place, record.result))
            record = replace(record, result=result)
            if not result.is_whole:
                why = f"it ran with --limit {result.limit}" if result.limit else f"its status is {result.status}"
                raise InputError(f"{place} can't be published: {why}; run it to the end, on all items")
            if part != CONTROL and outdated(result, [stored.result for stored in found.values()]):
                raise InputError(f"{place} is from an earlier version of its submission; run it again, or remove it")
            if not (dataset := dataset_of(result.task.name)):
                raise InputError(f'{place}: "{result.task.name}" is not a shipped task; name its file with --task')
            if fault := next(_faults(record, dataset, chooses=part != OVERALL_BEST), None):
                raise InputError(f"{place} can't be published: {fault}; run its submission again")
            owner = found[result.task.name].result if part == CONTROL else result
            target = Path(owner.submission.name, part, result.task.name)
            if target in records:
                raise InputError(f"{place} is a second result for {target}; publish one of them")
            records[target] = replace(record, result=result.model_copy(update={"task": task_info(dataset.task)}))
    return records


def _places(folder: Path, found: Mapping[str, Stored]) -> Iterator[tuple[Path, str]]:
    """The results that are published together, each with the folder that it has within its submission's."""
    yield from ((stored.folder, "") for stored in found.values())
    yield from ((place, OVERALL_BEST) for place in result_folders(folder / OVERALL_BEST))
    for task, stored in found.items():
        if (control := stored.result.control) and control.key:
            place = stored.folder.absolute().parent / CONTROL / task
            if not (place / "result.json").is_file() or read_result(place).submission.key != control.key:
                raise InputError(f"{stored.folder} lacks its control in {place}; run its submission again")
            yield place, CONTROL


def publish(records: dict[Path, Record], results: Path, by_project: bool) -> dict[Path, Path]:
    """Copy the records. For each that displaced a result that differs from it, say where that one is now."""
    for submission in {target.parts[0] for target in records if OVERALL_BEST in target.parts}:
        for folder in result_folders(results / submission / OVERALL_BEST):
            if folder.relative_to(results) not in records:
                _replace(folder, None)
    displaced = {}
    for target, record in records.items():
        result = record.result.model_copy(update={"run_by": "project" if by_project else "submitter"})
        if place := _replace(results / target, replace(record, result=result)):
            displaced[target] = place
    return displaced


def _replace(folder: Path, record: Record | None) -> Path | None:
    """Put the record, or nothing, in the place of a published result. Give that one's new folder, if it differs."""
    before = displaced_results(folder)
    with suppress(InputError):  # What is kept stays public, and an older harness may have left private text in it.
        write_record(folder, _public(read_record(folder)), compress=True)
    if record:
        write_record(folder, _public(record), compress=True)
    else:
        set_aside(folder)
    archive_previous(folder)
    return next(iter(displaced_since(folder, before)), None)


def _public(record: Record) -> Record:
    """The ids and groups of a shipped task are public already. Those of other tasks may name people."""
    result = with_numbered_checkpoints(record.result)
    if result.task.reference in shipped("tasks") or is_hashed(record.predictions):
        return replace(record, result=result)
    lines = record.predictions, record.dev, record.baselines, record.curve
    return summarise(Record(result, *map(with_hashed_ids, lines)))


def _faults(record: Record, dataset: Dataset, chooses: bool) -> Iterator[str]:
    result, test = record.result, dataset.splits["test"]
    if result.fingerprint != dataset.fingerprint or result.data != data_info(dataset):
        yield f"its fingerprint {result.fingerprint} and data are not those of the task ({dataset.fingerprint})"
    defining = {"kind", "primary", "board", "labels", "extra_metrics", "outside_metrics"}
    if result.task.model_dump(include=defining) != task_info(dataset.task).model_dump(include=defining):
        yield "its kind, metrics, labels or board are not the task's"
    if result.higher_is_better and result.higher_is_better != (dataset.grader and dataset.grader.higher_is_better):
        yield "the directions of its metrics are not the task's"
    if not _covers(record.predictions, test, result, with_slices=True):
        yield "its ids, groups, labels or slices are not those of the task's test items"
    dev = grouped(record.dev, lambda row: row.candidate)
    needs_dev = "dev" in dataset.splits and bool(result.selected or _is_decided_by_score(record.predictions[0]))
    if dev.keys() != set(range(len(result.candidates))) or (needs_dev and not dev and not result.imported):
        yield "it lacks the dev predictions of a candidate"
    if not all(_covers(rows, dataset.splits.get("dev", []), result) for rows in dev.values()):
        yield "its dev predictions are not those of the task's dev items"
    curve = grouped(record.curve, lambda row: row.candidate)
    if curve.keys() != set(range(len(result.curve))) or not all(_covers(rows, test, result) for rows in curve.values()):
        yield "the predictions of its curve are not those of the task's test items"
    # Another program's scores have a threshold of their own.
    if not result.imported and not all(map(_follows_its_score, [*record.predictions, *record.dev, *record.curve])):
        yield "a prediction contradicts its own score"
    if not (
        _has_right_sizes([*record.predictions, *record.curve], test, dataset.task)
        and _has_right_sizes(record.dev, dataset.splits.get("dev", []), dataset.task)
    ):
        yield "the sizes of its texts are not the task's"
    if key := _first_difference(result.model_dump(), summarise(record).result.model_dump(), 1e-9):
        yield f"{key[1:]} is not what its predictions give"
    eligible = [candidate for candidate in result.candidates if not candidate.screening]
    scores, lower_is_better = [c.dev for c in eligible], Scale.of(result, result.leading).lower_is_better
    if chooses and eligible and result.selected != eligible[selection.best(scores, lower_is_better)].settings:
        yield "its selected candidate is not the best on dev"
    baselines = dataset.baselines()
    if is_hashed(record.predictions):
        baselines = with_hashed_ids(baselines)
    expected = summarise(Record(result.model_copy(update={"curve": []}), record.predictions, (), baselines)).result
    if _first_difference(
        result.model_dump(include={"baselines", "chance"}),
        expected.model_dump(include={"baselines"}) | {"chance": dataset.chance},
        _BASELINE_TOLERANCE,
    ):
        yield "its baselines are not the task's"


def _covers(rows: Sequence[Prediction], examples: Sequence[Example], result: Result, with_slices: bool = False) -> bool:
    """Whether there is one row for each example, seed and template. Both are hashed, since the rows may be already."""
    expected = [
        Prediction(
            e.item.id,
            e.item.group,
            seed,
            e.label,
            None,
            slices=dict(e.slices) if with_slices else None,
            template=template,
        )
        for e, seed, template in product(examples, result.seeds, range(result.templates))
    ]
    found, wanted = (
        {(row.id, row.seed, row.template): (row.group, row.label, row.slices) for row in with_hashed_ids(each)}
        for each in (rows, expected)
    )
    return len(rows) == len(expected) and found == wanted


def _has_right_sizes(rows: Sequence[Prediction], examples: Sequence[Example], task: Task) -> bool:
    """More bytes would make the same log-probability look better."""
    sizes = {hashed(example.item.id): len(task.target(example).encode()) for example in examples}
    return all(row.bytes == sizes.get(hashed(row.id)) for row in rows if row.logprob is not None)


def _follows_its_score(row: Prediction) -> bool:
    if row.logprob is not None and (row.logprob > 0 or (row.scores and row.logprob not in row.scores)):
        return False
    if row.readings:
        return row.source in row.readings and row.prediction == row.readings[row.source].judged
    if row.scores:
        return row.prediction in [index for index, score in enumerate(row.scores) if score == max(row.scores)]
    return not (row.score and _is_decided_by_score(row)) or row.prediction == (row.score > 0)


def _is_decided_by_score(row: Prediction) -> bool:
    """A written answer may have a score too, but it is read from the reply, which may be a sample."""
    return row.score is not None and "unlisted" not in (row.values or {})


def _first_difference(stored: Any, expected: Any, tolerance: float, path: str = "") -> str | None:
    if isinstance(stored, list) and isinstance(expected, list):
        stored, expected = dict(enumerate(stored)), dict(enumerate(expected))
    if isinstance(stored, dict) and isinstance(expected, dict) and stored.keys() == expected.keys():
        found = (_first_difference(stored[key], expected[key], tolerance, f"{path}.{key}") for key in stored)
        return next(filter(None, found), None)
    if isinstance(stored, float) and isinstance(expected, float):
        return None if math.isclose(stored, expected, abs_tol=tolerance) else path
    return None if stored == expected else path
