"""Where chance lies on a metric that can rank a task, which way is better, and which results it can compare."""

from dataclasses import dataclass

from harness.kinds.base import kind_of
from harness.results.format import Result


@dataclass(frozen=True)
class Scale:
    chance: float
    lower_is_better: bool = False

    @classmethod
    def of(cls, result: Result, metric: str) -> "Scale":
        definition = kind_of(result).METRICS.get(metric)
        chance = 0.5 if result.chance is None else result.chance
        if not definition:
            return cls(chance)
        return cls(chance if definition.own_chance is None else definition.own_chance, bool(definition.lower_is_better))

    @property
    def span(self) -> float:
        """From chance to a perfect score, which is 1 or, for a loss, 0."""
        return (0 if self.lower_is_better else 1) - self.chance

    @property
    def drawn_chance(self) -> float | None:
        """Every model's loss is so far below chance that a chart with both would hide the differences."""
        return None if self.lower_is_better else self.chance

    def is_at_chance(self, low: float | None, high: float | None) -> bool:
        """Whether a score with this interval is not shown to be better than chance."""
        if low is None or high is None:
            return False
        return high >= self.chance if self.lower_is_better else low <= self.chance


def masking_of(result: Result, metric: str) -> str | None:
    """A masked LM sees both sides of each token, so its losses compare only with those of the same masking."""
    definition = kind_of(result).METRICS.get(metric)
    return result.masking if definition and definition.is_loss else None
