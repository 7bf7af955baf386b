"""Reading task and submission files, and checking that they fit each other."""

from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError, quote, suggest
from harness.faults import Faults
from harness.specs.base import KeyFault
from harness.specs.cothought import CoThought
from harness.specs.document import Block, locate, read_document
from harness.specs.methods import Worded
from harness.specs.shipped import Shelf, find, is_yaml, shipped
from harness.specs.submission import Submission
from harness.specs.task import Task

_NOT_INHERITED = ("name", "title", "description")


def load_task(reference: str, faults: Faults | None = None) -> Task:
    return Task.parse(_named(read_document(find("tasks", reference))), faults)


def load_submission(reference: str, faults: Faults | None = None) -> Submission:
    document = _extended("submissions", find("submissions", reference), ())
    if "kind" in document and document.keys() & {"data", "task"}:
        raise InputError(f"{document.place}: this is a task; give it with --task, beside a submission")
    return Submission.parse(_named(document), faults)


def load_cothought(reference: str) -> CoThought:
    return CoThought.parse(_named(_extended("cothought", find("cothought", reference), ())))


def load_any(reference: str, faults: Faults | None = None) -> Task | Submission | CoThought:
    """A task, a submission or a CoThought recipe, told apart by its keys and by what it extends."""
    if reference in shipped("cothought"):
        return load_cothought(reference)
    if reference in shipped("tasks"):
        return load_task(reference)
    if reference in shipped("submissions"):
        return load_submission(reference)
    if not Path(reference).expanduser().is_file():
        names = [*shipped("tasks"), *shipped("submissions")]
        fix = "check the path" if is_yaml(reference) else suggest(reference, names)
        raise InputError(f"{quote(reference)} is neither a file nor a shipped task or submission; {fix}")
    keys = read_document(Path(reference).expanduser()).keys()
    if _is_cothought(Path(reference).expanduser()):
        return load_cothought(reference)
    is_task = len(keys & Task.model_fields.keys()) > len(keys & {"extends", *Submission.model_fields})
    return load_task(reference, faults) if is_task else load_submission(reference, faults)


def is_submission(file: Path) -> bool:
    """Whether it is meant as one. A file that can't be read counts, so that its fault is shown."""
    try:
        keys = read_document(file).keys()
    except InputError:
        return True
    return bool(keys & {"model", "method", "extends"}) and not _is_cothought(file)


def _is_cothought(file: Path) -> bool:
    try:
        document = _extended("cothought", file, ())
    except InputError:  # it extends a submission, say
        document = read_document(file)
    return bool(document.keys() & {"parts", "prompts"})


def load_tasks(submission: Submission, references: Sequence[str] = ()) -> list[Task]:
    """The tasks to run, the submission's own unless others are named, each checked against its method."""
    tasks: dict[str, Task] = {}
    faults = Faults()
    for task in filter(None, (faults.attempt(load_task, each) for each in references or submission.tasks)):
        other = tasks.setdefault(task.name.casefold(), task)
        if not other.file.samefile(task.file):
            raise task.fault(["name"], f'{other.file} is also named "{task.name}"; give one of them another `name`')
        faults.attempt(_check_fit, submission, task)
    faults.raise_any()
    if not references:
        _check_together(submission, list(tasks.values()))
    return list(tasks.values())


def _check_together(submission: Submission, tasks: Sequence[Task]) -> None:
    """What depends on all of a submission's own tasks."""
    method, kinds = submission.method, {task.kind for task in tasks}
    if submission.overall_best and len({str(method.variants(kind)) for kind in kinds}) > 1:
        raise submission.fault(["overall_best"], "its tasks have different candidates; set this to false")
    if isinstance(method, Worded) and method.wordings and kinds and "classification" not in kinds:
        raise submission.fault(["method", "wordings"], "only classification tasks have wordings; remove the key")


def _check_fit(submission: Submission, task: Task) -> None:
    method = submission.method
    try:
        method.check_kind(task.kind)
        if isinstance(method, Worded) and task.kind == "classification":
            method.words_for(task.labels)
    except KeyFault as fault:
        raise submission.fault(["method", *fault.path], f"task {task.name}: {fault}") from None
    for split in ("train", "dev") if submission.trains_on_tasks else ():
        if split not in task.cuts:
            fix = "add one under its `data`" + (", or `splits: {dev: {from: train, size: 0.1}}`" * (split == "dev"))
            raise submission.fault(["training"], f"classification needs a {split} split of task {task.name}; {fix}")
    if "dev" in task.cuts:
        return
    no_dev = f"task {task.name} has no dev split to choose on; add one, or"
    if len(variants := method.variants(task.kind)) > 1:
        key = next(iter(variants[0]))
        raise submission.fault(
            ["method"], f"{len(variants)} candidates differ in {key}, but {no_dev} keep one under `{key}s`"
        )
    if submission.checkpoint_count > 1:
        key = "training" if submission.training else "model"
        raise submission.fault([key, "checkpoints"], f"every checkpoint is a candidate, but {no_dev} keep to one")
    if len(submission.cuts) > 1:
        raise submission.fault(
            ["method", "imagination"], f"each length is a candidate, but {no_dev} set `sentences: 1`"
        )
    if method.shot_count and "train" not in task.cuts:
        raise submission.fault(
            ["method", "shots"], f"task {task.name} has no train or dev split to take shots from; add one, or set 0"
        )


def _named(document: Block) -> Block:
    document.setdefault("name", document.place.file.stem)
    return document


def _extended(shelf: Shelf, file: Path, children: tuple[Path, ...]) -> Block:
    document = read_document(file)
    if "extends" in document:
        place = locate(document, ["extends"])[0]
        reference = document.pop("extends")
        try:
            if not isinstance(reference, str):
                raise InputError("name one file, or one that is shipped")
            parent = find(shelf, reference)
            if any(parent.samefile(seen) for seen in (file, *children)):
                raise InputError(f"{parent} leads back to this file; break the circle")
        except InputError as error:
            raise InputError(f"{place}: extends: {error}") from None
        for key, inherited in _extended(shelf, parent, (*children, file)).items():
            if key not in _NOT_INHERITED:
                _inherit(document, key, inherited)
    for key in [key for key, value in document.items() if value is None]:
        del document[key]
    return document


def _inherit(document: Block, key: str, inherited: object) -> None:
    """A block takes over the keys that it lacks, unless it names another model, method or stage."""
    own = document.setdefault(key, inherited)
    if isinstance(own, Block) and isinstance(inherited, str):
        own.setdefault("name", inherited)
    elif (
        isinstance(own, Block)
        and isinstance(inherited, Block)
        and all(own.get(tag, inherited.get(tag)) == inherited.get(tag) for tag in ("name", "backend", "stage"))
    ):
        for name, value in inherited.items():
            own.setdefault(name, value)
