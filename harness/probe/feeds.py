"""What a probe is given for each item: a model's states, or one of the controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from harness.backends.requests import Floats
from harness.hashing import digest
from harness.probe.states import StateFiles


@dataclass(frozen=True)
class States:
    files: StateFiles
    layers: tuple[int, ...]

    @property
    def key(self) -> str:
        return digest(self.files.identity, self.layers)

    @property
    def folders(self) -> tuple[Path, ...]:
        return (self.files.folder,)

    def rows(self, indices: Sequence[int]) -> Floats:
        return self.files.read(self.layers, indices)


@dataclass(frozen=True)
class RandomVectors:
    """As wide as a layer, and the same for an item each time that it is seen."""

    ids: Sequence[str]
    width: int
    seed: int
    folders = ()

    @cached_property
    def key(self) -> str:
        return digest("random", self.ids, self.width, self.seed)

    def rows(self, indices: Sequence[int]) -> Floats:
        generators = (np.random.default_rng(int(digest(self.seed, self.ids[index]), 16)) for index in indices)
        return np.stack([generator.standard_normal((1, self.width), np.float32) for generator in generators])


@dataclass(frozen=True)
class GoldLabels:
    numbers: Sequence[int]
    width: int
    folders = ()

    @cached_property
    def key(self) -> str:
        return digest("label", self.numbers, self.width)

    def rows(self, indices: Sequence[int]) -> Floats:
        return np.eye(self.width, dtype=np.float32)[[self.numbers[index] for index in indices], None]


Feed = States | RandomVectors | GoldLabels


@dataclass(frozen=True)
class Material:
    """One split as a probe sees it."""

    feed: Feed
    explanations: Sequence[tuple[str, ...]]

    @cached_property
    def key(self) -> str:
        return digest(self.feed.key, self.explanations)
