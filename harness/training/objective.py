"""What the training loop needs of an objective."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from torch import Tensor

from harness.hashing import digest
from harness.models.requests import Head

PASS_TOKENS = 1024
"""A batch is run in parts of at most this size, on every machine, and their gradients are summed."""
_BATCHES_SORTED_TOGETHER = 50


@dataclass(frozen=True)
class Losses:
    """A batch's loss. Each part is computed when it is asked for, so that only one is in memory."""

    targets: int
    sums: Iterator[Tensor]


@dataclass(frozen=True)
class Check:
    """How the model does on what is held out."""

    loss: float
    f1: float | None = None


class Objective(Protocol):
    HEAD: ClassVar[Head]

    def batches(self, size: int, seed: int, epoch: int) -> list[list[int]]:
        """The indices of the training examples in each step of an epoch."""

    def losses(self, model: Any, batch: Sequence[int]) -> Losses: ...

    def check(self, model: Any) -> Check: ...


def shuffled(count: int, *seed: object) -> list[int]:
    return sorted(range(count), key=lambda index: digest(*seed, index))


def in_groups(order: list[int], size: int) -> list[list[int]]:
    return [order[first : first + size] for first in range(0, len(order), size)]


def length_grouped(lengths: Sequence[int], size: int, seed: int, epoch: int) -> list[list[int]]:
    """Batches of like lengths, so that little is padding, in a random order."""
    pools = in_groups(shuffled(len(lengths), seed, epoch), size * _BATCHES_SORTED_TOGETHER)
    batches = [batch for pool in pools for batch in in_groups(sorted(pool, key=lengths.__getitem__), size)]
    return [batches[index] for index in shuffled(len(batches), seed, epoch, "batches")]


def passes(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Positions in `lengths`, longest first, in parts that stay within a pass when padded."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        part = order[start : start + max(1, PASS_TOKENS // lengths[order[start]])]
        start += len(part)
        yield part
