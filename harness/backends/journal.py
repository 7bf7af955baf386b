"""What a job has worked out so far, so that after a kill it continues where it was."""

import base64
import json
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from harness.backends.requests import Floats

if TYPE_CHECKING:
    from torch import Tensor

SECONDS_BETWEEN_ENTRIES = 3
_MAX_PENDING_NUMBERS = 2**24


@dataclass(frozen=True)
class Journal:
    """A file that only grows. Without a file, nothing is kept."""

    file: Path | None = None
    check: Callable[[], None] = lambda: None
    """Raises if the work that is about to be added can't be trusted."""

    def part(self, name: object) -> "Journal":
        return Journal(self.file and self.file.with_name(f"{self.file.name}-{name}"), self.check)

    def add(self, entry: object) -> None:
        if self.file:
            self.check()
            self.file.parent.mkdir(exist_ok=True)
            line = json.dumps(entry).encode()
            with self.file.open("ab") as stream:
                stream.write(b"\n%d %s" % (zlib.crc32(line), line))

    def entries(self) -> Iterator[Any]:
        """Without those that are cut off or damaged."""
        if self.file and self.file.exists():
            with self.file.open("rb") as stream:
                for checksum, _, line in (line.rstrip(b"\n").partition(b" ") for line in stream):
                    if checksum == b"%d" % zlib.crc32(line):
                        yield json.loads(line)


NO_JOURNAL = Journal()


class Rows:
    """An array that is filled in any order, and learns its width from the first rows.

    Rows stay on their device until a journal entry is due, so a GPU is not made to wait after each pass.
    """

    def __init__(self, count: int, journal: Journal = NO_JOURNAL) -> None:
        self.known = np.zeros(count, bool)
        self._array: Floats = np.zeros((count, 0), np.float32)
        self._journal, self._since = journal, time.monotonic()
        self._pending: list[tuple[Any, Tensor]] = []
        for indices, numbers in journal.entries():
            self._fill(np.array(indices), np.frombuffer(base64.b64decode(numbers), "<f4").reshape(len(indices), -1))

    def put(self, indices: Any, rows: "Tensor") -> None:
        if len(rows):
            self._pending.append((indices, rows))
        is_due = time.monotonic() - self._since > SECONDS_BETWEEN_ENTRIES
        if self._pending and (is_due or sum(rows.numel() for _, rows in self._pending) > _MAX_PENDING_NUMBERS):
            indices, numbers = self._collect()
            if np.isfinite(numbers).all():  # Otherwise the job will fail, and must be free to succeed next time.
                self._journal.add([indices.tolist(), base64.b64encode(numbers.astype("<f4").tobytes()).decode()])
            self._since = time.monotonic()

    def finish(self) -> Floats:
        if self._pending:
            self._collect()
        return self._array

    def _collect(self) -> tuple[NDArray[np.int64], Floats]:
        indices = np.concatenate([indices for indices, _ in self._pending])
        numbers = np.concatenate([rows.float().cpu().numpy() for _, rows in self._pending])
        self._pending.clear()
        self._fill(indices, numbers)
        return indices, numbers

    def _fill(self, indices: NDArray[np.int64], numbers: Floats) -> None:
        if not self._array.shape[1]:
            self._array = np.full((len(self.known), numbers.shape[1]), np.nan, np.float32)
        self._array[indices], self.known[indices] = numbers, True
