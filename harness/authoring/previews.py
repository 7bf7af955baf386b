"""A task's items as a method gives them to a model. No weights are loaded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from harness import methods
from harness.data.dataset import Dataset
from harness.methods.classifier import head_labels, request_for
from harness.models.requests import Classify, Embed, Generate, Request, Ruler, Score
from harness.models.source import LocalModel
from harness.models.tokenizer import Tokenizer
from harness.runs.entrant import Entrant
from harness.runs.jobs import ruler_for
from harness.types import Exam, Item

Lines = list[tuple[str, str]]
"""Each text, after what it is."""


class Preview:
    def __init__(self, entrant: Entrant, dataset: Dataset) -> None:
        self.method, self.seed, task = entrant.submission.method, entrant.submission.run_seeds[0], dataset.task
        model = entrant.model
        if entrant.submission.trains_on_tasks and isinstance(model, LocalModel):
            model = replace(model, labels=tuple(head_labels(task.kind, dataset.labels).values()))
        self.ruler = ruler_for(model)
        self.exam = Exam(task.name, task.kind, (), dataset.labels, dataset.solved if self.method.shot_count else ())

    def shortened(self, items: Sequence[Item]) -> Sequence[bool]:
        if self.exam.kind == "explanation":
            assert isinstance(self.ruler, Tokenizer)
            encodings = self.ruler.probed(request_for(self.exam.kind, items), None)
            return [len(encoding["input_ids"]) > self.ruler.window for encoding in encodings]
        return methods.prepare(self.method, replace(self.exam, items=items), self.ruler, self.seed).shortened

    def lines(self, item: Item) -> Lines:
        if self.exam.kind == "explanation":
            assert isinstance(self.ruler, Tokenizer)
            (encoding,) = self.ruler.probed(request_for(self.exam.kind, [item]), self.ruler.window)
            return [("input", self.ruler.raw.decode(encoding["input_ids"]))]
        prepared = methods.prepare(self.method, replace(self.exam, items=[item]), self.ruler, self.seed)
        return list(_lines(prepared.request, self.ruler))


def _lines(request: Request[Any], ruler: Ruler) -> Iterator[tuple[str, str]]:
    if isinstance(request, Score):
        ((context, options),) = request.questions
        yield "prompt", context
        yield from (("option", option) for option in options)
    elif isinstance(request, Embed):
        yield from (("embedded", text) for text in request.texts)
    elif isinstance(request, Generate):
        yield (
            "prompt",
            ruler.raw.decode(ruler.prompts(request)[0]) if isinstance(ruler, Tokenizer) else request.prompts[0],
        )
    elif isinstance(request, Classify) and isinstance(ruler, Tokenizer):
        yield "input", ruler.raw.decode(ruler.pairs(request, ruler.window)[0]["input_ids"])
