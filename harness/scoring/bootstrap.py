"""Intervals and paired tests from a bootstrap over groups. docs/statistics.md gives the reasons and the simulations."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import stdtr, stdtrit

from harness.scoring.metrics import MetricFunction, Outcomes, Vector, lookup

RESAMPLES = 1000
ALPHA = 0.05
POWER = 0.8
FEW_GROUPS = 10
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Spread:
    """A variance, and how well it is known."""

    variance: float
    df: float

    @property
    def error(self) -> float:
        return math.sqrt(self.variance)

    def quantile(self, probability: float) -> float:
        return float(stdtrit(self.df, probability))


def combined(parts: Iterable[Spread]) -> Spread:
    """The spread of a sum of independent parts, with Satterthwaite's degrees of freedom."""
    parts = list(parts)
    total = sum(part.variance for part in parts)
    noise = sum(part.variance**2 / part.df for part in parts)
    return Spread(total, total**2 / noise if noise else parts[0].df)


def seed_spread(by_seed: Vector) -> Spread:
    """What resampling the seeds gives in the limit, without the bias that so few of them would bring."""
    seeds = len(by_seed)
    return Spread(float(by_seed.var(ddof=1)) / seeds, seeds - 1) if seeds > 1 else Spread(0, 1)


@dataclass(frozen=True)
class Estimate:
    """A metric of one submission on one task."""

    by_seed: Vector
    resampled: Vector
    """The mean over seeds, in each resample of the groups."""
    groups: int
    items: int
    df: float
    floor: float | None = 0.0
    """The metric runs from here to 1. None if it has no bounds."""

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    @property
    def spread(self) -> Spread:
        return combined([_group_spread(self.resampled, self), seed_spread(self.by_seed)])


@lru_cache(maxsize=4)
def _weights(groups: int, first: int, count: int) -> Vector:
    """How often each group is drawn in each resample. The same for every result with this many groups."""
    draws = (
        np.random.default_rng([groups, number]).integers(groups, size=groups) for number in range(first, first + count)
    )
    return np.array([np.bincount(draw, minlength=groups) for draw in draws], np.float64)


def _resamples(groups: int, items: int) -> Iterator[Vector]:
    step = max(1, _CELLS_AT_ONCE // items)
    return (_weights(groups, first, min(step, RESAMPLES - first)) for first in range(0, RESAMPLES, step))


def point_values(metric: MetricFunction, seeds: Sequence[Outcomes], weights: Vector | None = None) -> Vector:
    """A metric for each seed (rows) and each row of `weights` (columns); by default on the items as they are."""
    with np.errstate(all="ignore"):
        return np.array(
            [metric(seed, np.ones((1, seed.group_count)) if weights is None else weights) for seed in seeds]
        )


def estimates(metrics: Sequence[MetricFunction], seeds: Sequence[Outcomes]) -> list[Estimate]:
    groups, items = seeds[0].group_count, len(seeds[0].labels)
    resampled = np.hstack(
        [[point_values(metric, seeds, weights).mean(0) for metric in metrics] for weights in _resamples(groups, items)]
    )
    return [
        Estimate(point_values(metric, seeds)[:, 0], row, groups, items, max(groups - 1, 1))
        for metric, row in zip(metrics, resampled, strict=True)
    ]


def measure(names: Sequence[str], seeds: Sequence[Outcomes]) -> dict[str, Estimate]:
    metrics = {name: lookup(name, seeds) for name in names}
    found = estimates([function for function, _ in metrics.values()], seeds)
    return {name: replace(each, floor=metrics[name][1]) for name, each in zip(metrics, found, strict=True)}


def estimate(metric: MetricFunction, seeds: Sequence[Outcomes]) -> Estimate:
    return estimates([metric], seeds)[0]


def _group_spread(resampled: Vector, of: Estimate) -> Spread:
    defined = resampled[np.isfinite(resampled)]
    if of.groups < 2 or len(defined) < 2:
        return Spread(1.0, 1)  # nothing is known
    return Spread(float(defined.var(ddof=1)) * of.groups / (of.groups - 1), of.df)


def interval(estimate: Estimate) -> tuple[float, float]:
    """The 95% interval. For a metric without bounds, it is Student's.

    For others it is Wilson's, for the number of independent items that would give the bootstrap's variance (Korn and
    Graubard 1998). Where the resamples don't vary, as when every answer is right, that is the number of groups.
    """
    if (floor := estimate.floor) is None:
        return Difference(estimate.value, estimate.spread, math.inf).interval
    scale = 1 - floor
    share, spread = min(max((estimate.value - floor) / scale, 0), 1), estimate.spread
    variance = spread.variance / scale**2
    size = share * (1 - share) / variance if variance > 1e-18 and 0 < share < 1 else estimate.groups
    pull = spread.quantile(1 - ALPHA / 2) ** 2 / size
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    low, high = floor + scale * max(centre - half, 0), floor + scale * min(centre + half, 1)
    return min(low, estimate.value), max(high, estimate.value)


@dataclass(frozen=True)
class Difference:
    value: float
    spread: Spread
    limit: float = 1.0

    @property
    def interval(self) -> tuple[float, float]:
        half = self.spread.quantile(1 - ALPHA / 2) * self.spread.error
        return max(self.value - half, -self.limit), min(self.value + half, self.limit)

    def p(self, null: float = 0.0) -> float:
        """Two-sided."""
        return float(2 * stdtr(self.spread.df, -abs(self.value - null) / self.spread.error))

    def reversed(self) -> "Difference":
        return replace(self, value=-self.value)


def paired_spread(first: Estimate, second: Estimate) -> Spread:
    """The spread of a difference over resamples of the groups. Its error is never taken to be less than one item."""
    paired = _group_spread(first.resampled - second.resampled, first)
    return Spread(max(paired.variance, first.items**-2), paired.df)


def difference(first: Estimate, second: Estimate) -> Difference:
    """`first` minus `second`, on the same items."""
    spreads = [paired_spread(first, second), seed_spread(first.by_seed), seed_spread(second.by_seed)]
    return Difference(first.value - second.value, combined(spreads), math.inf if first.floor is None else 1)


def flip_size(metric: str, first: Sequence[Outcomes], second: Sequence[Outcomes]) -> float:
    """How much of a score goes wrong at once.

    Results that agree on nearly all groups don't show how a drop would fall, so whole groups are taken to go wrong
    together. Unequal groups count as fewer equal ones (Kish 1965). In AUC, an item loses as the true and as the false.
    """
    groups = first[0].groups
    before, after = (np.mean([seed.predictions for seed in seeds], axis=0) for seeds in (first, second))
    if len(np.unique(groups[before != after])) >= FEW_GROUPS:
        return 1 / len(groups)
    return float(((np.bincount(groups) / len(groups)) ** 2).sum()) * (2 if metric == "auc" else 1)


def detectable(difference: Difference, flip: float, tests: int) -> float:
    """The smallest true drop that would be significant 80% of the time, as one of `tests` corrected tests.

    Two equal results differ with no variance, but a drop brings its own: that of how many flips it takes.
    """
    critical, power = difference.spread.quantile(1 - ALPHA / tests / 2), difference.spread.quantile(POWER)
    return min((critical + power) * max(difference.spread.error, critical * flip), difference.limit)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p values: the chance of any false finding among those below a level is at most that level."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1)).clip(max=1)
    values: list[float] = adjusted.tolist()
    return values
