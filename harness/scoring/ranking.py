"""Ranks that show ties, and a board's overall score."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeVar

import numpy as np

from harness.scoring.bootstrap import (
    ALPHA,
    Difference,
    Estimate,
    Spread,
    combined,
    holm,
    interval,
    paired_spread,
    seed_spread,
)
from harness.scoring.metrics import Vector

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
Differences = dict[tuple[str, str], Difference]
Score = tuple[float, float, float]
"""A value, and the low and high ends of its interval."""


@dataclass(frozen=True)
class Ranking:
    differences: Differences
    """For each pair of rows, in both orders, the first minus the second."""
    p: dict[tuple[str, str], float]
    """Corrected for all comparisons on the board."""

    def beats(self, first: str, second: str) -> bool:
        pair = first, second
        return pair in self.p and self.p[pair] < ALPHA and self.differences[pair].value > 0

    def ranks(self, rows: Sequence[str]) -> dict[str, int]:
        """One plus the number of rows that are significantly better."""
        return {row: 1 + sum(self.beats(other, row) for other in rows) for row in rows}


def pairwise(rows: Mapping[str, T], subtract: Callable[[T, T], Difference]) -> Differences:
    return {(first, second): subtract(rows[first], rows[second]) for first, second in combinations(rows, 2)}


def rank_together(columns: Mapping[K, Differences]) -> dict[K, Ranking]:
    """Correct all of a board's comparisons as one family, so that it rarely shows even one false difference."""
    corrected = iter(holm([found.p() for column in columns.values() for found in column.values()]))
    rankings = {}
    for key, column in columns.items():
        ranking = rankings[key] = Ranking({}, {})
        for (first, second), found in column.items():
            ranking.differences[first, second], ranking.differences[second, first] = found, found.reversed()
            ranking.p[first, second] = ranking.p[second, first] = next(corrected)
    return rankings


def normalised_mean(scores: Sequence[Score], chances: Sequence[float]) -> Score:
    """The mean over tasks on a scale where chance is 0 and a perfect score is 1.

    The tasks' items are independent, so the distances to their intervals' ends add in squares (Zou and Donner 2008).
    """
    values, lows, highs = (np.array(scores).T - chances) / (1 - np.array(chances)) / len(scores)
    value = math.fsum(values)
    return value, value - math.hypot(*(values - lows)), value + math.hypot(*(highs - values))


@dataclass(frozen=True)
class Overall:
    """One submission on all tasks of a board. The tasks share a seed's luck, so it is taken over their mean."""

    tasks: Sequence[Estimate]
    chances: Sequence[float]

    @property
    def by_seed(self) -> Vector:
        parts = [(task.by_seed - chance) / (1 - chance) for task, chance in zip(self.tasks, self.chances, strict=True)]
        mean: Vector = np.mean(parts, axis=0)
        return mean

    @property
    def score(self) -> Score:
        fixed = [replace(task, by_seed=np.array([task.value])) for task in self.tasks]
        value, low, high = normalised_mean([(task.value, *interval(task)) for task in fixed], self.chances)
        seeds = seed_spread(self.by_seed)
        luck = seeds.quantile(1 - ALPHA / 2) * seeds.error
        return value, value - math.hypot(value - low, luck), min(1, value + math.hypot(high - value, luck))

    def minus(self, other: "Overall") -> Difference:
        spreads = [paired_spread(*pair) for pair in zip(self.tasks, other.tasks, strict=True)]
        scaled = [
            Spread(spread.variance / ((1 - chance) * len(spreads)) ** 2, spread.df)
            for spread, chance in zip(spreads, self.chances, strict=True)
        ]
        own, others = self.by_seed, other.by_seed
        return Difference(float(own.mean() - others.mean()), combined([*scaled, seed_spread(own), seed_spread(others)]))
