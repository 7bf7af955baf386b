"""The tasks, submissions and boards that can be run from here."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.authoring.checks import load_any
from harness.data.fetch import locate
from harness.errors import InputError
from harness.files import published_folders
from harness.kinds.base import Task
from harness.specs.shipped import is_yaml, shipped
from harness.submissions.submission import Submission
from harness.tasks.dataset import check_local_files
from harness.tasks.loading import load_task

_STATES = ("here", "to fetch", "missing")


def listing() -> Iterator[tuple[list[str], list[list[str]]]]:
    """Tables, each as its header and rows. A file in this folder that is no valid task or submission is left out."""
    specs = {}
    for reference in [
        *shipped("tasks"),
        *shipped("submissions"),
        *sorted(f.name for f in Path().iterdir() if is_yaml(f.name)),
    ]:
        with contextlib.suppress(InputError, OSError):
            specs[reference] = load_any(reference)
    tasks = {reference: spec for reference, spec in specs.items() if isinstance(spec, Task)}
    states = {reference: _state([task]) for reference, task in tasks.items()}
    yield (
        ["Task", "Kind", "Board", "Data", "Title"],
        [[reference, task.kind, task.board or "", states[reference], task.title] for reference, task in tasks.items()],
    )
    yield (
        ["Submission", "Method", "Published", "Data", "Title"],
        [
            [
                reference,
                spec.method.name,
                "yes" if _is_published(spec) else "",
                _submission_state(spec, tasks),
                spec.title,
            ]
            for reference, spec in specs.items()
            if isinstance(spec, Submission)
        ],
    )
    boards: dict[str, list[str]] = {}
    for reference, task in tasks.items():
        if task.board:
            boards.setdefault(task.board, []).append(reference)
    yield (
        ["Board", "Tasks", "Data"],
        [[name, ", ".join(own), max(map(states.__getitem__, own), key=_STATES.index)] for name, own in boards.items()],
    )


def _is_published(submission: Submission) -> bool:
    return any((results / submission.name).is_dir() for results in published_folders())


def _state(tasks: Sequence[Task]) -> str:
    try:
        for task in tasks:
            check_local_files(task)
    except InputError:
        return "missing"
    return "to fetch" if any(task.missing_downloads() for task in tasks) else "here"


def _submission_state(submission: Submission, known: dict[str, Task]) -> str:
    try:
        absent = [corpus for corpus in submission.corpora if not locate(corpus)]
        states = [_state([known.get(reference) or load_task(reference) for reference in submission.tasks])]
    except InputError:
        return "missing"
    return max([*states, *("to fetch" if corpus.url else "missing" for corpus in absent)], key=_STATES.index)
