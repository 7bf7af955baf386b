"""Every layer's mean state for each text, on disk: one file a layer, so that a probe reads only its own layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.models.requests import Floats

CHUNK = 256
"""Texts are read, and their states appended, this many at a time."""


@dataclass(frozen=True)
class StateFiles:
    folder: Path
    count: int
    layers: int
    """With the embedding layer, which is number 0."""
    width: int

    @property
    def size(self) -> int:
        return self.count * self.layers * self.width * 4

    def _file(self, layer: int) -> Path:
        return self.folder / f"layer-{layer}.f32"

    def write(self, states: Callable[[int, int], Floats]) -> None:
        """`states` gives those of a range of texts, as text × layer × width. What is already there is kept."""
        files = [self._file(layer) for layer in range(self.layers)]
        done = min(file.stat().st_size if file.exists() else 0 for file in files) // (self.width * 4)
        for first in range(done - done % CHUNK, self.count, CHUNK):
            chunk = states(first, min(first + CHUNK, self.count))
            for layer, file in enumerate(files):
                with file.open("ab") as stream:
                    stream.truncate(first * self.width * 4)
                    stream.write(chunk[:, layer].astype("<f4").tobytes())

    def read(self, layers: Sequence[int], rows: Sequence[int]) -> Floats:
        """The files are mapped only for this call, so the process never holds more of them than it asked for."""
        maps = (np.memmap(self._file(layer), "<f4", "r", shape=(self.count, self.width)) for layer in layers)
        return np.stack([states[list(rows)] for states in maps], axis=1)
