"""A score's variance, from a jackknife over groups and from its seeds, and its interval. See docs/statistics.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from harness.errors import HarnessError
from harness.kinds.metrics import Codes, Definition, Outcomes, Vector, WithoutEachGroup, point_values
from harness.scoring.design import Design, weakest

ALPHA = 0.05


@dataclass(frozen=True)
class Spread:
    """A variance, and how well it is known."""

    variance: float
    df: float
    sources: tuple["Spread", ...] = ()
    """The sources of noise in it. Pooling can hide how little is known of one, so each must also be cleared alone."""

    @property
    def error(self) -> float:
        return math.sqrt(self.variance)

    def quantile(self, probability: float) -> float:
        return float(stdtrit(self.df, probability))

    def margin(self, alpha: float = ALPHA) -> float:
        """Half the width of the two-sided interval."""
        return max([self.quantile(1 - alpha / 2) * self.error, *(source.margin(alpha) for source in self.sources)])

    def p(self, distance: float) -> float:
        """Two-sided."""
        own = float(2 * stdtr(self.df, -abs(distance) / self.error)) if self.variance else 0.0
        return max([own, *(source.p(distance) for source in self.sources)])


def pooled(parts: Sequence[Spread]) -> Spread:
    """The spread of a sum of independent parts, with Satterthwaite's degrees of freedom."""
    total = sum(part.variance for part in parts)
    noise = sum(part.variance**2 / part.df for part in parts)
    return Spread(total, total**2 / noise if noise else parts[0].df)


@dataclass(frozen=True)
class Seeds:
    """A score under each seed."""

    values: Vector
    item_noise: float = 0.0
    """The variance that their mean would have if seeds differed only in their luck with single groups."""
    is_random: bool = False
    """Whether another seed would give another score, even if only one was run."""

    @property
    def spread(self) -> Spread:
        count = len(self.values)
        return Spread(float(self.values.var(ddof=1)) / count, count - 1) if count > 1 else Spread(0, 1)


def with_seeds(groups: Spread, *sides: Seeds) -> Spread:
    """The spread over groups and over each side's seeds. The noise that both hold is counted once."""
    repeated = [side for side in sides if len(side.values) > 1]
    if not repeated:
        return groups
    if any(side.is_random and len(side.values) == 1 for side in sides):
        # A lone seed is taken to vary as each of the other side's does, so their mean's variance is scaled up.
        times = len(repeated[0].values) + 1
        repeated = [Seeds(repeated[0].values * math.sqrt(times), repeated[0].item_noise * times)]
    alone = [side.spread for side in repeated]
    beyond = [Spread(max(own.variance - side.item_noise, 0), own.df) for own, side in zip(alone, repeated, strict=True)]
    if len({own.df for own in alone}) == 1:
        # Welch's test suits so few seeds only if both sides have as many, and it overrates variances that look alike.
        both = pooled(alone)
        alone = [replace(both, df=min(both.df, max(1.5 * alone[0].df, 2)))]
    return replace(pooled([groups, *beyond]), sources=(groups, *alone))


@dataclass(frozen=True)
class Estimate:
    """A metric of one submission on one task."""

    seeds: Seeds
    influence: Vector
    """How far each group pulls the score, scaled so that the squares add up to the jackknife's variance."""
    groups: Codes
    names: Codes | None
    """As in the outcomes. With `groups`, they show what the task shares with others."""
    design: Design
    definition: Definition

    @property
    def value(self) -> float:
        return float(self.seeds.values.mean())

    @property
    def items(self) -> int:
        return len(self.groups)

    @property
    def is_bounded(self) -> bool:
        return self.definition.floor is not None


def estimate(metric: Definition, seeds: Sequence[Outcomes], is_random: bool = False) -> Estimate:
    by_seed, left_out = point_values(metric, seeds)[:, 0], point_values(metric, seeds, WithoutEachGroup())
    if metric.floor is not None and (outside := by_seed[(by_seed > 1 + 1e-6) | (by_seed < metric.floor - 1e-6)]).size:
        raise HarnessError(
            f"a metric that runs from {metric.floor:g} to 1 gave {outside[0]:g}; define it with `floor=None`"
        )
    found = from_jackknife(metric, seeds, by_seed, left_out)
    return replace(found, seeds=replace(found.seeds, is_random=is_random))


def from_jackknife(metric: Definition, seeds: Sequence[Outcomes], by_seed: Vector, left_out: Vector) -> Estimate:
    """`left_out` has a row for each seed, with the score that remains without each group."""
    design = weakest(*(Design.of(seed.groups, *metric.weighing(seed)) for seed in seeds))
    count = seeds[0].group_count
    if np.isfinite(left_out).all() and count > 1:
        pulls = (left_out.mean(1, keepdims=True) - left_out) * math.sqrt((count - 1) / count)
    else:
        # Nothing is known of the noise, so it is taken to be as large as the score.
        size = max(1.0, abs(float(by_seed.mean())))
        design, pulls = replace(design, df=1, step=size, testable=False), np.zeros_like(left_out)
    item_noise = float(pulls.var(0, ddof=1).sum()) / len(seeds) if len(seeds) > 1 else 0.0
    return Estimate(Seeds(by_seed, item_noise), pulls.mean(0), seeds[0].groups, seeds[0].names, design, metric)


def interval(estimate: Estimate) -> tuple[float, float]:
    """The 95% interval: Student's for a metric without bounds, and otherwise Wilson's."""
    design, floor, value = estimate.design, estimate.definition.floor, estimate.value
    variance = float(estimate.influence @ estimate.influence)
    # A rare class may happen to be all right, and then shows no variance. So that of one of its groups is added.
    unseen = max(max(design.step, design.rare_step) ** 2 - estimate.items**-2, 0)
    spread = with_seeds(Spread(variance + unseen, design.df), estimate.seeds)
    if floor is None:
        return value - spread.margin(), value + spread.margin()
    scale = 1 - floor
    share = min(max((value - floor) / scale, 0), 1)
    # Wilson's interval is for the number of independent items that would give this margin (Korn and Graubard 1998).
    pull = (spread.margin() / scale) ** 2 / (share * (1 - share)) if 0 < share < 1 else 0.0
    if variance < 1e-18 or not pull:
        pull = max(pull, Spread(1 / design.groups, design.df).margin() ** 2)
    low, high = wilson(share, pull)
    return min(floor + scale * low, value), max(floor + scale * high, value)


def wilson(share: float, pull: float) -> tuple[float, float]:
    """`pull` is the square of the critical value, over the number of items."""
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(centre - half, 0), min(centre + half, 1)
