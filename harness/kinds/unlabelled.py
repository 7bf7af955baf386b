"""What the kinds share whose data files have no column of labels."""

from collections.abc import Sequence
from typing import ClassVar

from harness.faults import Faults
from harness.kinds.base import Task, Written
from harness.results.format import Result
from harness.specs.sources import TableSource
from harness.types import Label


class Unlabelled(Task):
    UNUSED_KEYS: ClassVar[tuple[str, ...]] = ("labels", "label_map")
    LABEL: ClassVar[Label] = True
    """What results store as the label of every item."""

    def fields_of(self, source: TableSource) -> dict[str, tuple[str, ...]]:
        return super().fields_of(source) | {"label": ("{{ true }}",)}

    def read_labels(self, written: Sequence[Written], faults: Faults) -> Sequence[Label | None]:
        return [self.LABEL] * len(written)

    @classmethod
    def has_answers(cls, result: Result) -> bool:
        return False
