"""Which groups the tasks of a board share. Their errors move together, so they don't average out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from harness.kinds.metrics import Codes, Vector
from harness.scoring.intervals import Estimate


@dataclass(frozen=True)
class Overlap:
    links: dict[tuple[int, int], Codes]
    """For two tasks, two rows of group numbers: those that have one name, or an item with one id, in both."""
    shares: Vector
    """For two tasks, the share of their groups that are linked."""

    @classmethod
    def of(cls, tasks: Sequence[Estimate]) -> "Overlap":
        """From any one result on each task."""
        links, shares = {}, np.eye(len(tasks))
        for first, second in combinations(range(len(tasks)), 2):
            if (linked := _linked_groups(tasks[first], tasks[second])).size:
                links[first, second] = linked
                share = linked.shape[1] / math.sqrt(len(tasks[first].influence) * len(tasks[second].influence))
                shares[first, second] = shares[second, first] = min(share, 1)
        return cls(links, shares)

    def correlation(self, influences: Sequence[Vector]) -> Vector:
        """Between the tasks' errors. It is measured, so ids that are equal only by accident add next to nothing."""
        errors = [math.sqrt(influence @ influence) for influence in influences]
        correlation = self.shares.copy()  # This stands where a score shows no variance to measure.
        for (first, second), (own, other) in self.links.items():
            if min(errors[first], errors[second]) > 1e-9:
                measured = influences[first][own] @ influences[second][other] / errors[first] / errors[second]
                correlation[first, second] = correlation[second, first] = min(max(measured, -1), 1)
        return correlation


def _linked_groups(first: Estimate, second: Estimate) -> Codes:
    if first.names is None or second.names is None:
        return np.empty((2, 0), np.intp)
    pairs = []
    for own, others in zip(first.names, second.names, strict=True):
        _, here, there = np.intersect1d(own, others, return_indices=True)
        pairs.append([first.groups[here], second.groups[there]])
    return np.unique(np.hstack(pairs), axis=1)
