"""The geometry of the charts, in percent of their boxes. templates/charts.html draws them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

MOST_BARS = 11
MOST_TICKS = 5

Series = Mapping[str, Sequence[tuple[float, float]]]


class Axis(NamedTuple):
    low: float
    high: float

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2) if self.high > self.low else 50


class Plot(NamedTuple):
    x: Axis
    y: Axis
    x_ticks: list[float]
    y_ticks: list[float]


def plot(series: Series) -> Plot:
    """Axes that hold every point. x is a count, such as a step or a version."""
    xs, ys = zip(*(point for points in series.values() for point in points), strict=True)
    margin = max(max(ys) - min(ys), 0.02 * max(ys)) / 10 or 1
    x, y = Axis(min(xs), max(xs)), Axis(min(ys) - margin, max(ys) + margin)
    return Plot(x, y, _ticks(x, finest=1), _ticks(y, finest=0))


def histogram(counts: Counter[float], low: float, high: float) -> list[tuple[str, float]]:
    """The share of each value and of each whole step of a short scale. Too many values go to the nearest even step."""
    whole = range(math.ceil(low), math.floor(high) + 1) if high - low < MOST_BARS else ()
    values = sorted({*counts, *whole})
    if len(values) > MOST_BARS:
        values = np.linspace(low, high, MOST_BARS).round(9).tolist()
    total = counts.total()
    nearest = np.abs(np.subtract.outer(list(counts), values)).argmin(axis=1)
    sizes = np.bincount(nearest, list(counts.values()), len(values))
    return [(f"{value:g}", size / total) for value, size in zip(values, sizes.tolist(), strict=True)]


def _ticks(axis: Axis, finest: float) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten."""
    least = max((axis.high - axis.low) / MOST_TICKS, finest)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    return [number * step for number in range(math.ceil(axis.low / step), math.floor(axis.high / step) + 1)]
