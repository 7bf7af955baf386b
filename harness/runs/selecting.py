"""Which submissions a run is of. One that can't be read stops no other, and leaves no stale result."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from harness.errors import InputError
from harness.results.format import BAD_INPUT, Result
from harness.results.store import Record, locked, read_result, result_folders, write_record
from harness.specs.document import read_document
from harness.specs.loading import is_submission, load_submission, load_task, load_tasks
from harness.specs.shipped import find, is_yaml, shipped
from harness.specs.submission import Submission
from harness.specs.task import Task


@dataclass
class Selection:
    runs: list[tuple[Submission, list[Task]]] = field(default_factory=list)
    refused: dict[str, InputError] = field(default_factory=dict)


def select(references: Sequence[str], tasks: Sequence[str]) -> Selection:
    selection, seen = Selection(), dict[str, Submission]()
    for reference in dict.fromkeys(each for given in references for each in _files(given)):
        try:
            submission = load_submission(reference)
            if not (tasks or submission.tasks):
                raise submission.fault([], "it names no tasks; add `tasks: [...]`, or run with --task")
            own = load_tasks(submission, tasks)
        except InputError as error:
            selection.refused[reference] = error
            continue
        if (other := seen.setdefault(submission.name.casefold(), submission)) is submission:
            selection.runs.append((submission, own))
        elif not other.file.samefile(submission.file):
            raise submission.fault(["name"], f'two submissions are named "{submission.name}"; give one another `name`')
    return selection


def _files(reference: str) -> Iterator[str]:
    """A folder stands for the submissions in it. Tasks and corpora may lie beside them."""
    folder = Path(reference).expanduser()
    if not folder.is_dir() or reference in shipped("submissions"):
        yield reference
    elif files := [file for file in sorted(folder.glob("[!.]*")) if is_yaml(file.name) and is_submission(file)]:
        yield from map(str, files)
    else:
        raise InputError(f"{folder} holds no submission; name a YAML file, or a folder of them")


def mark_refused(reference: str, tasks: Sequence[str], out: Path) -> None:
    """The results that a refused run would have replaced go to previous/, so that no gate takes them for its own."""
    try:
        file = find("submissions", reference)
    except InputError:
        return
    name, names = file.stem, {Path(task).stem for task in tasks}
    with contextlib.suppress(InputError):
        name = str(read_document(file).get("name") or name)
    for task in tasks:
        with contextlib.suppress(InputError):
            names.add(load_task(task).name)
    for folder in (each for own in out.glob("*/") if own.name == name for each in result_folders(own)):
        with contextlib.suppress(InputError), locked(out):
            old = read_result(folder)
            if old.status == "complete" and (folder.name in names or not tasks):
                info = old.submission.model_copy(update={"key": None})
                failed = Result(
                    status="failed", error=BAD_INPUT, submission=info, task=old.task, date=datetime.now(UTC)
                )
                write_record(folder, Record(failed))
