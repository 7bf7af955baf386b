"""Token sequences as a tree in which each shared prefix is there once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from harness.types import Tokens

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Trie:
    """Nodes are numbered depth first, so node `a` is at or above node `b` exactly when `a <= b < ends[a]`."""

    tokens: Indices
    depths: Indices
    ends: Indices
    reads: list[list[int]]
    """For each sequence, the nodes of its last positions."""


def build_trie(sequences: Sequence[Tokens], read_counts: Sequence[int]) -> Trie:
    tokens: list[int] = []
    depths: list[int] = []
    ends: list[int] = []
    reads: list[list[int]] = [[] for _ in sequences]
    path: list[int] = []
    previous: Tokens = ()
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        shared = _shared_length(previous, sequence)
        for node in path[shared:]:
            ends[node] = len(tokens)
        path[shared:] = range(len(tokens), len(tokens) + len(sequence) - shared)
        tokens.extend(sequence[shared:])
        depths.extend(range(shared, len(sequence)))
        ends.extend([0] * (len(sequence) - shared))
        reads[index] = path[len(path) - read_counts[index] :]
        previous = sequence
    for node in path:
        ends[node] = len(tokens)
    return Trie(np.array(tokens, np.int64), np.array(depths, np.int64), np.array(ends, np.int64), reads)


def distinct_prefixes(sequences: Iterable[Tokens]) -> int:
    """The number of nodes that the trie has."""
    return sum(len(b) - _shared_length(a, b) for a, b in pairwise([(), *sorted(sequences)]))


def _shared_length(first: Tokens, second: Tokens) -> int:
    for position, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return position
    return min(len(first), len(second))
