"""Every layer's mean state for each text, on disk: one file a layer, so that a probe reads only its own layers."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.backends.journal import Journal
from harness.backends.requests import Floats
from harness.cache_layout import UNFINISHED

CHUNK = 256
"""Texts are read, and their states appended, this many at a time."""


@dataclass(frozen=True)
class StateFiles:
    folder: Path
    count: int
    layers: int
    """With the embedding layer, which is number 0."""
    width: int
    identity: str = ""
    """A hash of the model and the texts."""

    @property
    def size(self) -> int:
        return self.count * self.layers * self.width * 4

    def _file(self, layer: int) -> Path:
        return self.folder / f"layer-{layer}.f32"

    def write(self, states: Callable[[int, int], Floats]) -> None:
        """`states` gives those of a range of texts, as text × layer × width. What is there and intact is kept."""
        journal = Journal(self.folder / UNFINISHED / "chunks")
        checksums, done = dict(journal.entries()), 0
        while done in checksums and checksums[done] == self._checksum(done):
            done += CHUNK
        for first in range(done, self.count, CHUNK):
            chunk, checksum = states(first, min(first + CHUNK, self.count)), 0
            for layer in range(self.layers):
                data = chunk[:, layer].astype("<f4").tobytes()
                checksum = zlib.crc32(data, checksum)
                with self._file(layer).open("ab") as stream:
                    stream.truncate(first * self.width * 4)
                    stream.write(data)
            journal.add([first, checksum])

    def _checksum(self, first: int) -> int | None:
        checksum = 0
        for file in map(self._file, range(self.layers)):
            if not file.exists():
                return None
            with file.open("rb") as stream:
                stream.seek(first * self.width * 4)
                checksum = zlib.crc32(stream.read(CHUNK * self.width * 4), checksum)
        return checksum

    def read(self, layers: Sequence[int], rows: Sequence[int]) -> Floats:
        """The files are mapped only for this call, so the process never holds more of them than it asked for."""
        maps = (np.memmap(self._file(layer), "<f4", "r", shape=(self.count, self.width)) for layer in layers)
        return np.stack([states[list(rows)] for states in maps], axis=1)
