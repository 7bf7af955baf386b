"""Where a chart's marks go. Places are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    title: str
    start: float
    stop: float
    ticks: Sequence[tuple[float, str]]

    def at(self, value: float) -> float:
        return round(100 * (value - self.start) / (self.stop - self.start), 2)


def linear_axis(title: str, values: Iterable[float | None]) -> Axis:
    """From a round number below the values to one above them, in at most six steps."""
    known = [value for value in values if value is not None]
    low, high = min(known), max(known)
    rough = (high - low or abs(high) or 1) / 4
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * size for size in (1, 2, 5, 10) if power * size >= rough)
    first = math.floor(low / step + 1e-9)
    ticks = [number * step for number in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
    return Axis(title, ticks[0], ticks[-1], [(tick, short_number(tick)) for tick in ticks])


def log_axis(title: str, values: Iterable[float]) -> Axis:
    """Its places are for the values' logarithms to base 10."""
    logs = [math.log10(value) for value in values]
    start, stop = min(logs) - 0.15, max(logs) + 0.15
    sizes = (1,) if stop - start > 2 else (1, 2, 5) if stop - start > 0.7 else (1, 1.5, 2, 3, 5, 7)
    ticks = [size * 10**power for power in range(math.floor(start), math.ceil(stop)) for size in sizes]
    return Axis(title, start, stop, [(math.log10(t), short_number(t)) for t in ticks if start <= math.log10(t) <= stop])


def named_axis(title: str, names: Sequence[str]) -> Axis:
    """Its places are for the names' positions. At most four are labelled."""
    ticks = [(float(number), name) for number, name in enumerate(names)]
    return Axis(title, -0.5, len(names) - 0.5, ticks[:: math.ceil(len(names) / 4)])


def short_number(value: float) -> str:
    size, suffix = next((pair for pair in [(1e9, "B"), (1e6, "M"), (1e3, "k")] if abs(value) >= pair[0]), (1, ""))
    return f"{value / size:z.4g}{suffix}".replace("-", "−")


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    low: float | None = None
    high: float | None = None
    chosen: bool = False


@dataclass(frozen=True)
class Series:
    """Points joined by a line. Its number marks both its last point and its entry in the legend."""

    label: str
    points: Sequence[Point]
    href: str | None = None
    nudge: int = 0
    """Pixels to the right, so that models of one size stand side by side."""


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    chance: float | None = None


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    low: float
    high: float
    is_baseline: bool = False


@dataclass(frozen=True)
class IntervalPlot:
    axis: Axis
    bars: Sequence[Bar]
    chance: float | None
