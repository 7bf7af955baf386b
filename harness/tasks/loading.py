"""Reading a task file as the kind that it names."""

from harness.faults import Faults
from harness.kinds.base import KINDS, Kind, Task
from harness.specs.base import OneOf, fault_at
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
    return kind.parse(document, faults)
