"""Turns attributes and contexts into sparse columns whose values lie between 0 and 1."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from penchant_models.config import Frozen
from penchant_models.data.arrays import Floats, Indices
from penchant_models.data.ratings import Features

KNOTS = 6  # for each numeric feature: more can follow a finer curve, with fewer ratings behind each


class Entries(NamedTuple):
    """A sparse matrix that costs less to make than SciPy's, which matters for the few rows of a request."""

    height: int
    rows: Indices  # in rising order
    columns: Indices
    values: Floats

    def times(self, table: Floats) -> Floats:
        product = np.zeros((self.height, table.shape[1]), np.float32)
        firsts = np.flatnonzero(np.diff(self.rows, prepend=-1))
        product[self.rows[firsts]] = np.add.reduceat(table[self.columns] * self.values[:, None], firsts)
        return product


class Encoder(Frozen):
    """A column for each label that is common enough, and one for each knot of a numeric feature.

    A list of n labels gives each the weight 1/√n. A number is shared between the two knots around it, which are
    quantiles of the training values: its magnitude does not matter, and its effect need not be linear. Rare labels,
    and so id-like columns, are left out, as is whatever training did not see.
    """

    labels: list[tuple[str, str]] = []
    knots: dict[str, list[float]] = {}

    @classmethod
    def fit(cls, rows: Sequence[Features], least: int, counts: Sequence[int] | None = None, most: int = 20_000) -> Self:
        """Keeps the `most` common labels that occur `least` times or more. Row i occurs `counts[i]` times, or once."""
        labels: Counter[tuple[str, str]] = Counter()
        numbers: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
        for row, count in zip(rows, [1] * len(rows) if counts is None else counts, strict=True):
            for name, value in row.items():
                if is_number(value):
                    numbers[name].append((float(value), count))  # type: ignore[arg-type]
                for label in labels_of(value):
                    labels[name, label] += count
        common = sorted((label for label, count in labels.items() if count >= least), key=lambda x: (-labels[x], x))
        knots = {name: _knots(numbers[name], least) for name in sorted(numbers)}
        return cls(labels=sorted(common[:most]), knots={name: at for name, at in knots.items() if at})

    def __len__(self) -> int:
        return len(self.labels) + sum(map(len, self.knots.values()))

    def groups(self) -> Indices:
        """For each column, a number that the columns of one feature share."""
        names = [name for name, _ in self.labels] + [name for name, knots in self.knots.items() for _ in knots]
        numbers = {name: at for at, name in enumerate(dict.fromkeys(names))}
        return np.array([numbers[name] for name in names], np.int32)

    def encode(self, row: Features) -> Iterator[tuple[int, float]]:
        """The row's columns and their values."""
        for name, value in row.items():
            if name in self.knots and is_number(value):
                yield from _between(self.knots[name], float(value), self._first_knots[name])  # type: ignore[arg-type]
            columns = [at for label in labels_of(value) if (at := self._columns.get((name, label))) is not None]
            yield from ((column, len(columns) ** -0.5) for column in columns)

    def entries(self, rows: Sequence[Features]) -> Entries:
        found = [(at, *entry) for at, row in enumerate(rows) if row for entry in self.encode(row)] if len(self) else []
        at, columns, values = np.array(found).reshape(-1, 3).T
        return Entries(len(rows), at.astype(np.int32), columns.astype(np.int32), values.astype(np.float32))

    def matrix(self, rows: Sequence[Features]) -> csr_array:
        entries = self.entries(rows)
        return csr_array((entries.values, (entries.rows, entries.columns)), shape=(len(rows), len(self)))

    @cached_property
    def _columns(self) -> dict[tuple[str, str], int]:
        return {label: at for at, label in enumerate(self.labels)}

    @cached_property
    def _first_knots(self) -> dict[str, int]:
        starts = np.cumsum([len(self.labels), *map(len, self.knots.values())]).tolist()
        return dict(zip(self.knots, starts, strict=False))


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def labels_of(value: object) -> list[str]:
    if isinstance(value, list):
        return sorted(set(value))
    if isinstance(value, bool):
        return ["true" if value else "false"]
    return [value] if isinstance(value, str) else []


def _knots(counted: list[tuple[float, int]], least: int) -> list[float]:
    """Quantiles that leave out the extremes, which are outliers or one person's value. None if they all agree."""
    values, counts = np.array(sorted(counted)).T
    ranks = np.cumsum(counts)
    if ranks[-1] < 2 * least:
        return []
    margin = max(least, ranks[-1] // 100)
    knots = np.unique(values[np.searchsorted(ranks, np.linspace(margin, ranks[-1] + 1 - margin, KNOTS))])
    return knots.tolist() if len(knots) > 1 else []


def _between(knots: list[float], value: float, first: int) -> Iterator[tuple[int, float]]:
    above = min(max(bisect_right(knots, value), 1), len(knots) - 1)
    low, high = knots[above - 1], knots[above]
    share = 0.0 if value <= low else 1.0 if value >= high else (value / 2 - low / 2) / (high / 2 - low / 2)
    yield from ((first + at, weight) for at, weight in ((above - 1, 1 - share), (above, share)) if weight)
