"""A task's items as a method gives them to a model. No weights are loaded."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness.backends.local.model import LocalModel
from harness.methods.base import Exam, Prepared
from harness.runs.resolve import resolve_submission
from harness.submissions.submission import Submission
from harness.tasks.dataset import Dataset
from harness.types import Grants, Item


class Preview:
    def __init__(self, submission: Submission, dataset: Dataset, grants: Grants) -> None:
        self.seed, task = submission.run_seeds[0], dataset.task
        self.method = submission.method.in_language(task.language)
        model = resolve_submission(submission, (), grants).model
        if submission.trains_on_tasks and isinstance(model, LocalModel):
            model = replace(model, labels=tuple(task.head_labels(dataset.labels).values()))
        self.counter = model.counter()
        solved = dataset.solved if self.method.shot_count else ()
        self.exam = Exam.of(task, (), dataset.labels, solved)

    def shortened(self, items: Sequence[Item]) -> Sequence[bool]:
        return self._prepare(items).shortened or [False] * len(items)

    def lines(self, item: Item) -> list[tuple[str, str]]:
        """Each text, after what it is."""
        return self.counter.lines(self._prepare([item]).request)

    def _prepare(self, items: Sequence[Item]) -> Prepared[Any]:
        return self.method.prepare(replace(self.exam, items=items), self.counter, self.seed)
