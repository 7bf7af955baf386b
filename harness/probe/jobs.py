"""The jobs of the method `probe`."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from harness.backends.base import Model
from harness.backends.local.model import LocalModel
from harness.backends.local.profile import ModelProfile
from harness.backends.requests import Floats, LayerMeans, Workload
from harness.hashing import digest
from harness.jobs.base import Evidence, Job, ModelJob, Output, Workspace
from harness.jobs.reuse import reuse, thinned
from harness.methods.base import Exam
from harness.probe import VERSION
from harness.probe.feeds import Material
from harness.probe.method import Probe
from harness.probe.metrics import ngram_counts
from harness.probe.settings import ProbeSettings
from harness.probe.states import StateFiles
from harness.probe.vocabulary import tokenise
from harness.results.format import Reading

_SAMPLE = 10_000


@dataclass(frozen=True)
class Extract(ModelJob):
    """One pass of the model, which stores the states of all of its layers."""

    method: Probe
    exam: Exam
    profile: ModelProfile

    @cached_property
    def key(self) -> str:
        return "states-" + digest(VERSION, self.model.key, digest(list(map(self.exam.kind.text_pair, self.exam.items))))

    @property
    def item_count(self) -> int:
        return len(self.exam.items)

    def state_files(self, folder: Path) -> StateFiles:
        return StateFiles(folder, self.item_count, self.profile.layers + 1, self.profile.width, self.key)

    def estimate(self) -> Workload:
        sample = list(map(self.exam.kind.text_pair, self.exam.items[:: 1 + self.item_count // _SAMPLE]))
        tokens = self.model.counter().estimate(LayerMeans(sample)).tokens
        return Workload(tokens * self.item_count // len(sample), disk=self.state_files(Path()).size)

    def run(self, work: Workspace) -> Output:
        prepared = self.method.prepare(self.exam, self.model.counter(), 0)
        request = prepared.request
        assert isinstance(request, LayerMeans)
        with work.watch(self.item_count, "items") as advance:

            def states(first: int, stop: int) -> Floats:
                means = self.model.answer(LayerMeans(request.inputs[first:stop]), work)
                advance(stop - first)
                return means

            self.state_files(work.folder).write(states)
        return Output(truncated=list(compress(count(), prepared.shortened)))

    def stand_in(self) -> Output:
        return Output()


@dataclass(frozen=True)
class _ProbeJob(Job):
    title: str
    settings: ProbeSettings
    tokenizer: LocalModel
    seed: int

    @property
    def models(self) -> Sequence[Model]:
        return (self.tokenizer,)

    @property
    def loads_weights(self) -> bool:
        return False


@dataclass(frozen=True)
class Fit(_ProbeJob):
    train: Material
    dev: Material

    @cached_property
    def key(self) -> str:
        inputs = self.tokenizer.identity, self.train.key, self.dev.key
        return "probe-" + digest(VERSION, self.settings.hashed("tokenizer", "sampling", "top_k"), inputs, self.seed)

    @property
    def item_count(self) -> int:
        return len(self.train.explanations)

    @property
    def outlasts_upgrades(self) -> bool:
        return True

    def entries(self) -> Sequence[Path]:
        return [*self.train.feed.folders, *self.dev.feed.folders]

    def run(self, work: Workspace) -> Output:
        from harness.backends.local.backend import backend_of
        from harness.probe.fitting import fit

        tokenizer, splits = self.tokenizer.counter(), (self.train, self.dev)
        tokens = digest([tokenise(tokenizer, self.settings, split.explanations) for split in splits])
        rows = [each.feed.rows(range(0, len(each.explanations), 1 + len(each.explanations) // 8)) for each in splits]
        evidence = Evidence(tokens=tokens, numbers=thinned(np.concatenate(rows)))
        if output := reuse(work, evidence, self._has_its_loss):
            return output
        backend = backend_of(work)
        backend.unload()
        losses = fit(self.settings, tokenizer, *splits, self.seed, work.folder, backend.device, work.watch)
        return Output(losses=losses, evidence=evidence)

    def _has_its_loss(self, output: Output | None, folder: Path) -> bool:
        """A probe without evidence has no checksums either. Its dev loss vouches for its weights, states and tokens."""
        from harness.probe.fitting import stored_loss

        with contextlib.suppress(OSError, ValueError, LookupError, RuntimeError, SafetensorError):
            if output:
                loss = stored_loss(self.settings, self.tokenizer.counter(), self.dev, folder)
                return math.isclose(loss, min(output.losses), rel_tol=1e-4)
        return False

    def stand_in(self) -> Output:
        return Output()


@dataclass(frozen=True)
class Explain(_ProbeJob):
    probe: Path
    """The folder of the job that trained it."""
    material: Material
    ids: Sequence[str]

    @cached_property
    def key(self) -> str:
        sampling = self.settings.sampling, self.settings.top_k
        return "explain-" + digest(self.probe.name, sampling, self.material.key, self.ids)

    @property
    def item_count(self) -> int:
        return len(self.ids)

    def entries(self) -> Sequence[Path]:
        return [self.probe, *self.material.feed.folders]

    def run(self, work: Workspace) -> Output:
        from harness.backends.local.backend import backend_of
        from harness.probe.writing import explain

        tokenizer, device = self.tokenizer.counter(), backend_of(work).device
        texts, readings = explain(
            self.settings, tokenizer, self.probe, self.material, self.ids, self.seed, device, work.watch
        )
        return Output(texts=texts, readings=readings)

    def stand_in(self) -> Output:
        return Output(texts=[f"It is {self.key[-8:]}."] * len(self.ids), readings=[Reading(0, 1)] * len(self.ids))


@dataclass(frozen=True)
class Overlaps(Job):
    """How much a baseline's texts share with the human explanations."""

    title: str
    texts: list[str]
    references: Sequence[Sequence[str]]

    @cached_property
    def key(self) -> str:
        return "explain-" + digest(self.texts, self.references)

    def run(self, work: Workspace) -> Output:
        counts = map(ngram_counts, self.texts, self.references)
        readings = [Reading(ngrams=each) for each in counts] if all(self.references) else self.stand_in().readings
        return Output(texts=self.texts, readings=readings)

    def stand_in(self) -> Output:
        return Output(texts=self.texts, readings=[Reading()] * len(self.texts))
