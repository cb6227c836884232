"""Ratings and events together, partitioned by user."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from penchant_models.data import Actions, Longs, Mask
from penchant_models.parallel.executor import Handles, PerExecutor

TIMES = 200_000  # the size of the sample from which a quantile of time is taken


@dataclass(frozen=True)
class PartitionedActions:
    parts: Handles[Actions]
    spans: PerExecutor[slice]  # of the users
    lengths: Longs  # of each user's history
    n_items: int

    @classmethod
    def of(cls, parts: Handles[Actions], n_items: int) -> Self:
        lengths = parts.compute(_lengths)
        spans = PerExecutor(slice(*span) for span in pairwise(np.cumsum([0, *map(len, lengths)]).tolist()))
        return cls(parts, spans, np.concatenate(lengths), n_items)

    def __len__(self) -> int:
        return int(self.lengths.sum())

    @property
    def first_users(self) -> PerExecutor[int]:
        return PerExecutor(span.start for span in self.spans)

    @property
    def first_rows(self) -> PerExecutor[int]:
        return PerExecutor(int(self.lengths[: span.start].sum()) for span in self.spans)

    @cached_property
    def times(self) -> Longs:
        """An even sample of the times, in order."""
        return np.sort(np.concatenate(self.parts.compute(_some_times, self.first_rows, len(self) // TIMES + 1)))

    def time_of_newest(self, count: float) -> int:
        """A time from which on there are about `count` actions, or more where many share it."""
        return int(self.times[max(len(self.times) - int(np.ceil(count / len(self) * len(self.times))), 0)])

    def where(self, keep: Handles[Mask]) -> Self:
        return self.of(self.parts.persist(Actions.where, keep), self.n_items)

    def take(self, users: Longs) -> Actions:
        """Fetches the given users, who must be in rising order."""
        own = PerExecutor(users[(span.start <= users) & (users < span.stop)] - span.start for span in self.spans)
        return Actions.join(self.parts.compute(Actions.take, own))

    def draw(self, among: Mask, rows: int, users: int | None = None) -> Longs:
        """Some of the marked users at random, in rising order, with about so many rows at most."""
        drawn = np.random.default_rng(0).permutation(np.flatnonzero(among))[:users]
        return np.asarray(np.sort(drawn[np.cumsum(self.lengths[drawn]) - self.lengths[drawn] < rows]))


def _lengths(actions: Actions) -> Longs:
    return np.diff(actions.offsets)


def _some_times(actions: Actions, first_row: int, stride: int) -> Longs:
    return actions.times[-first_row % stride :: stride]
