"""The geometry of the charts, in percent of their boxes. templates/charts.html draws them."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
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


def steps(low: float, high: float, seen: Collection[float]) -> list[float]:
    """The scale's whole or half steps, if they are few and hold every rating that was seen. Or else even steps."""
    for unit in 1, 0.5:
        if (high - low) / unit < MOST_BARS and all(value % unit == 0 for value in (low, high, *seen)):
            return [low + unit * step for step in range(round((high - low) / unit) + 1)]
    even = np.linspace(low, high, MOST_BARS)
    inner = even[1:-1].round(0 if high - low >= MOST_BARS - 1 else 2 - math.ceil(math.log10(high - low)))
    return [low, *inner.tolist(), high]


def histogram(counts: Counter[float], low: float, high: float) -> list[tuple[str, float]]:
    """The share of the ratings that are nearest to each step."""
    values, total = steps(low, high, counts), counts.total()
    nearest = np.abs(np.subtract.outer(list(counts), values)).argmin(axis=1)
    sizes = np.bincount(nearest, list(counts.values()), len(values))
    return [(f"{value:g}", size / total) for value, size in zip(values, sizes.tolist(), strict=True)]


def from_zero(values: Iterable[float], finest: float = 0) -> tuple[Axis, list[float]]:
    """An axis that holds zero and the values, and its ticks."""
    ends = [0, *values]
    axis = Axis(min(ends), max(ends)) if any(ends) else Axis(0, 1)
    return axis, _ticks(axis, finest)


def stacked(series: Mapping[str, Sequence[float]]) -> list[list[tuple[float, float]]]:
    """For each bar, the bottom and the top of each series' part."""
    return [list(pairwise(accumulate(parts, initial=0.0))) for parts in zip(*series.values(), strict=True)]


def _ticks(axis: Axis, finest: float) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten."""
    least = max((axis.high - axis.low) / MOST_TICKS, finest)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    return [number * step for number in range(math.ceil(axis.low / step), math.floor(axis.high / step) + 1)]
