"""The three kinds of job. Each declares all of its inputs, and its key is their hash."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness import methods
from harness.hashing import digest
from harness.methods.base import Prepared
from harness.methods.imagination import elaboration_request
from harness.models.endpoint import Endpoint
from harness.models.replies import ApiRuler
from harness.models.requests import Generate, Ruler
from harness.models.source import LocalModel
from harness.models.tokenizer import load_tokenizer
from harness.specs.methods import BaseMethod, Imagination
from harness.specs.training import CausalLM
from harness.types import Exam, Item

AnyModel = LocalModel | Endpoint

_TRAINING_VERSION = 1
"""Raise it when a change can alter trained weights."""


def ruler_for(model: AnyModel) -> Ruler:
    return ApiRuler(model) if isinstance(model, Endpoint) else load_tokenizer(model.base)


@dataclass(frozen=True)
class Train:
    title: str
    model: LocalModel
    stage: CausalLM
    corpus_hash: str
    seed: int

    @cached_property
    def key(self) -> str:
        recipe = self.stage.model_dump(exclude={"corpus", "checkpoints"}), self.stage.checkpoint_count
        start = self.model.identity, self.model.base.identity
        return "train-" + digest(_TRAINING_VERSION, start, recipe, self.corpus_hash, self.seed)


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
        return "elaborate-" + digest(methods.VERSION, self.model.key, self.inputs)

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
        return "predict-" + digest(methods.VERSION, self.model.key, self.inputs)

    def prepare(self) -> Prepared[Any]:
        return methods.prepare(self.method, self.exam, ruler_for(self.model), self.seed)


def _content(item: Item) -> list[object]:
    return [item.id, item.group, item.texts, item.choices]


Job = Train | Elaborate | Predict
