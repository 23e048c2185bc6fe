"""Where a plot's marks go on its canvas. The template draws them as inline SVG."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from recsys.report.document import Plot, Series

WIDTH, HEIGHT = 480, 290
LEFT, RIGHT, TOP, BOTTOM = 62, 464, 12, 244


@dataclass(frozen=True)
class Axis:
    """A linear scale whose ends are ticks at round numbers."""

    first: int
    last: int
    step: float
    start: float
    end: float

    @classmethod
    def covering(cls, values: Iterable[float], start: float, end: float) -> Self:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        # Rounded, so that a sum of shares that ends at 100.0000001 adds no tick.
        low, high = (float(f"{value:.6g}") for value in (min(finite), max(finite)))
        rough = max(high - low, 1e-3 * abs(high), 1e-6) / 5
        if all(isinstance(value, int) for value in finite):
            rough = max(rough, 1)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= rough)
        first = math.floor(low / step)
        return cls(first, max(math.ceil(high / step), first + 1), step, start, end)

    def at(self, value: float) -> float:
        share = (value / self.step - self.first) / (self.last - self.first)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        digits = max(0, -math.floor(math.log10(self.step)))
        values = (tick * self.step for tick in range(self.first, self.last + 1))
        return [(self.at(value), f"{value:,.{digits}f}") for value in values]


@dataclass(frozen=True)
class Canvas:
    x: Axis
    y: Axis

    @classmethod
    def of(cls, plot: Plot) -> Self:
        limit = [plot.x_limit[1]] if plot.x_limit else []
        return cls(
            x=Axis.covering([*limit, *(x for series in plot.series for x in series.x)], LEFT, RIGHT),
            y=Axis.covering((y for series in plot.series for y in series.y), BOTTOM, TOP),
        )

    def marks(self, series: Series) -> list[tuple[float, float, str, str]]:
        """Each point's place, tooltip and tag."""
        labels = series.labels or [series.name] * len(series.x)
        points = zip(series.x, series.y, labels, series.tags or [""] * len(labels), strict=True)
        return [
            (self.x.at(x), self.y.at(y), label, tag) for x, y, label, tag in points if math.isfinite(x + y)
        ]

    def tags(self, plot: Plot) -> list[tuple[float, float, str]]:
        """Where to write the points' tags. One that would cover an earlier one is left to its tooltip."""
        placed: list[tuple[float, float, str]] = []
        for x, y, _, tag in (mark for series in plot.series for mark in self.marks(series)):
            if tag and all(abs(x - other[0]) > 18 or abs(y - other[1]) > 13 for other in placed):
                placed.append((x, y, tag))
        return placed
