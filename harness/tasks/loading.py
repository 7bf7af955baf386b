"""Reading a task file as the kind that it names."""

from harness.errors import InputError
from harness.faults import Faults
from harness.kinds.base import KINDS, Kind, Task
from harness.specs.base import OneOf, blaming, fault_at
from harness.specs.document import Block, read_document
from harness.specs.shipped import find


def load_task(reference: str, faults: Faults | None = None) -> Task:
    return parse_task(read_document(find("tasks", reference)), faults)


def parse_task(document: Block, faults: Faults | None = None) -> Task:
    document.setdefault("name", document.place.file.stem)
    try:
        kind: Kind = OneOf(KINDS, "kind").choose(document)
    except ValueError as error:
        raise fault_at(document, getattr(error, "path", ()), str(error)) from None
    task = kind.parse(document, faults)
    if task.train_on:
        with blaming(task, ["train_on"]):
            lender = read_document(find("tasks", document["train_on"]))
            if lender.get("train_on"):
                raise InputError("that task has `train_on` too; name the task that has the train split")
        task.borrow_from(parse_task(lender))
    return task
