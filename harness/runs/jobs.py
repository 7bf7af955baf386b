"""The kinds of job. Each declares all of its inputs, and its key is their hash."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness import methods
from harness.hashing import digest
from harness.methods import classifier
from harness.methods.base import Prepared
from harness.methods.imagination import elaboration_request
from harness.models.adapter_files import Adapter
from harness.models.endpoint import Endpoint
from harness.models.replies import ApiRuler
from harness.models.requests import Generate, Ruler
from harness.models.source import LocalModel
from harness.models.tokenizer import load_tokenizer
from harness.runs.environment import environment
from harness.runs.probe_jobs import Explain, Extract, Fit
from harness.specs.methods import BaseMethod, Imagination
from harness.specs.training import Stage, TextStage
from harness.training.blocks import Blocks, make_blocks
from harness.training.lessons import Labelled, Lessons, make_lessons
from harness.types import Exam, Example, Item, Kind, Label

AnyModel = LocalModel | Endpoint

_TRAINING_VERSION = 1
"""Raise it when a change can alter the weights that the same model and tokens lead to."""
_WRITING_VERSION = 3
"""Raise it when a change can alter a local model's replies after their first tokens."""


def ruler_for(model: AnyModel) -> Ruler:
    return ApiRuler(model) if isinstance(model, Endpoint) else load_tokenizer(model)


@dataclass(frozen=True)
class Study:
    """What a classification stage may see of a task."""

    kind: Kind
    labels: tuple[str, ...]
    train: Sequence[Example]
    dev: Sequence[Example]

    @property
    def outputs(self) -> dict[Label, str]:
        return classifier.head_labels(self.kind, self.labels)

    @cached_property
    def splits(self) -> tuple[Labelled, Labelled]:
        """In the order of their ids, so that the order of a file's rows changes nothing."""
        numbers = {label: number for number, label in enumerate(self.outputs)}
        train, dev = (
            Labelled(classifier.request_for(self.kind, [e.item for e in split]), [numbers[e.label] for e in split])
            for split in (sorted(split, key=lambda example: example.item.id) for split in (self.train, self.dev))
        )
        return train, dev

    @cached_property
    def key(self) -> str:
        return digest(list(self.outputs.values()), [[split.texts.inputs, split.targets] for split in self.splits])


@dataclass(frozen=True)
class Train:
    title: str
    model: LocalModel
    stage: Stage
    material: str | Study
    """The hash of the stage's corpus, or the task's items."""
    seed: int

    @cached_property
    def inputs(self) -> str:
        return digest(self._recipe, self._content)

    @cached_property
    def key(self) -> str:
        model = self.model
        start = model.identity, model.base.identity, *([model.adapter.identity] if model.adapter else [])
        return "train-" + digest(_TRAINING_VERSION, start, self._recipe, self._content, self.seed)

    @property
    def _recipe(self) -> object:
        return self.stage.model_dump(exclude={"corpus", "checkpoints"}), self.stage.checkpoint_count

    @property
    def _content(self) -> str:
        return self.material if isinstance(self.material, str) else self.material.key

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.material.outputs.values()) if isinstance(self.material, Study) else ()

    def data(self) -> Blocks | Lessons:
        tokenizer = load_tokenizer(self.model)
        if isinstance(self.stage, TextStage):
            return make_blocks(self.stage, tokenizer, self.seed)
        assert isinstance(self.material, Study)
        return make_lessons(self.stage, tokenizer, *self.material.splits)

    def trained(self, folder: Path, weights: str) -> LocalModel:
        """The model that one of this job's checkpoints stands for."""
        if self.model.adapter:
            library = self.model.adapter.library
        elif self.stage.adapter:
            library = "adapters" if isinstance(self.stage.adapter, str) else "peft"
        else:
            return self.model.checkpoint(folder, weights, self.labels)
        return self.model.adapted(Adapter(folder, weights, library, labels=self.labels))


@dataclass(frozen=True)
class Write:
    title: str
    model: AnyModel
    ask: Generate

    @cached_property
    def key(self) -> str:
        ask = self.ask
        settings = ask.max_new_tokens, ask.chat, ask.top_p, ask.seed
        # An API's replies are cached one by one, so only a local model's writing is costly to redo.
        code = environment() if isinstance(self.model, Endpoint) else _WRITING_VERSION
        return "write-" + digest(code, self.model.key, ask.prompts, settings)

    def request(self) -> Generate:
        return self.ask


@dataclass(frozen=True)
class Elaborate:
    title: str
    model: AnyModel
    settings: Imagination
    task: str
    subjects: tuple[str, ...]
    sentences: int | None
    seed: int

    @cached_property
    def inputs(self) -> str:
        return digest(self.settings.top_p, self.settings.max_new_tokens, self.subjects, self.sentences, self.seed)

    @cached_property
    def key(self) -> str:
        return "elaborate-" + digest(environment(), self.model.key, self.inputs)

    def request(self) -> Generate:
        ruler = ruler_for(self.model)
        return elaboration_request(self.settings, self.task, self.subjects, self.sentences, ruler, self.seed)


@dataclass(frozen=True)
class Predict:
    title: str
    model: AnyModel
    method: BaseMethod
    exam: Exam
    seed: int

    @cached_property
    def inputs(self) -> str:
        exam = self.exam
        return digest(
            self.method.model_dump(mode="json", exclude={"imagination"}),
            [exam.kind, exam.labels, self.seed],
            [_content(item) for item in exam.items],
            [[_content(example.item), example.label] for example in exam.solved],
        )

    @cached_property
    def key(self) -> str:
        return "predict-" + digest(environment(), self.model.key, self.inputs)

    def prepare(self) -> Prepared[Any]:
        return methods.prepare(self.method, self.exam, ruler_for(self.model), self.seed)


def _content(item: Item) -> list[object]:
    return [item.id, item.group, item.texts, item.choices]


Job = Train | Elaborate | Predict | Extract | Fit | Explain
