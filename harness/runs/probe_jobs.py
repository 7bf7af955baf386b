"""The jobs of the method `probe`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from harness import probing
from harness.errors import InputError
from harness.hashing import digest
from harness.models.requests import Classify
from harness.models.source import LocalModel
from harness.models.states import StateFiles
from harness.models.tokenizer import load_tokenizer
from harness.probing.feeds import Material
from harness.runs.cache import job_folder
from harness.runs.environment import environment
from harness.specs.probes import ProbeSettings


@dataclass(frozen=True)
class Extract:
    """One pass of the model, which stores the states of all of its layers."""

    title: str
    model: LocalModel
    texts: Classify

    @cached_property
    def inputs(self) -> str:
        return digest(self.texts.inputs)

    @cached_property
    def identity(self) -> str:
        """Probes know their states by this, so that they can outlast an environment."""
        return "states-" + digest(probing.VERSION, self.model.key, self.inputs)

    @cached_property
    def key(self) -> str:
        return "states-" + digest(environment(), self.identity)

    @property
    def files(self) -> StateFiles:
        shape = load_tokenizer(self.model).shape
        if not (shape.layers and shape.width):
            raise InputError(f"the configuration of {self.model.name} does not give its layers and their width")
        return StateFiles(job_folder(self.key), len(self.texts.inputs), shape.layers + 1, shape.width, self.identity)


@dataclass(frozen=True)
class Fit:
    model: ClassVar[None] = None

    title: str
    settings: ProbeSettings
    tokenizer: LocalModel
    train: Material
    dev: Material
    seed: int

    @cached_property
    def key(self) -> str:
        settings = self.settings.model_dump(exclude={"tokenizer", "sampling", "top_k"})
        inputs = self.tokenizer.identity, self.train.key, self.dev.key
        return "probe-" + digest(probing.VERSION, settings, inputs, self.seed)


@dataclass(frozen=True)
class Explain:
    model: ClassVar[None] = None

    title: str
    settings: ProbeSettings
    tokenizer: LocalModel
    probe: str
    """The key of the job that trained it."""
    material: Material
    ids: Sequence[str]
    seed: int

    @cached_property
    def key(self) -> str:
        sampling = self.settings.sampling, self.settings.top_k
        return "explain-" + digest(environment(), self.probe, sampling, self.material.key, self.ids)
