"""Token sequences as trees in which each shared prefix is there once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, count, pairwise
from operator import ne

import numpy as np
from numpy.typing import NDArray

from harness.types import Tokens

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Forest:
    """One tree a lane, as arrays of lane × node. A pass of the model takes a stretch of each lane as one row.

    Nodes are numbered depth first, so node `a` is at or above node `b` exactly when `a <= b < ends[a]`. A short lane
    ends in lone nodes that nothing reads.
    """

    tokens: Indices
    depths: Indices
    ends: Indices
    read_lanes: Indices
    read_nodes: Indices
    """Where the last positions of the sequences are, in the order of the sequences."""


def build_forest(
    sequences: Sequence[Tokens], read_counts: Sequence[int], max_lanes: int, min_depths: int = 32
) -> Forest:
    """A lane computes its first sequence whole and ends in padding, so it holds `min_depths` times the longest."""
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    shared = [shared_length(a, b) for a, b in pairwise([(), *(sequences[index] for index in order)])]
    sizes = np.cumsum([0, *(len(sequences[index]) - length for index, length in zip(order, shared, strict=True))])
    lanes = max(1, min(max_lanes, sizes[-1] // max(min_depths * max(map(len, sequences), default=0), 1)))
    bounds = [*np.searchsorted(sizes, np.arange(lanes) * sizes[-1] / lanes).tolist(), len(order)]
    first_reads = np.cumsum([0, *read_counts]).tolist()
    read_lanes, read_nodes = np.zeros((2, first_reads[-1]), np.int64)
    trees = []
    for lane, (first, stop) in enumerate(pairwise(bounds)):
        tokens: list[int] = []
        depths: list[int] = []
        ends: list[int] = []
        path: list[int] = []
        for place in range(first, stop):
            index, kept = order[place], shared[place] if place > first else 0
            sequence, reads = sequences[index], slice(first_reads[index], first_reads[index + 1])
            for node in path[kept:]:
                ends[node] = len(tokens)
            path[kept:] = range(len(tokens), len(tokens) + len(sequence) - kept)
            tokens.extend(sequence[kept:])
            depths.extend(range(kept, len(sequence)))
            ends.extend([0] * (len(sequence) - kept))
            read_lanes[reads], read_nodes[reads] = lane, path[len(path) - read_counts[index] :]
        for node in path:
            ends[node] = len(tokens)
        trees.append((tokens, depths, ends))
    arrays = np.zeros((3, lanes, max(len(tokens) for tokens, _, _ in trees)), np.int64)
    arrays[2] = np.arange(arrays.shape[2]) + 1
    for lane, tree in enumerate(trees):
        arrays[:, lane, : len(tree[0])] = tree
    return Forest(arrays[0], arrays[1], arrays[2], read_lanes, read_nodes)


def distinct_prefixes(sequences: Iterable[Tokens]) -> int:
    """The number of nodes that one tree would have."""
    return sum(len(b) - shared_length(a, b) for a, b in pairwise([(), *sorted(sequences)]))


def shared_length(first: Tokens, second: Tokens) -> int:
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))
