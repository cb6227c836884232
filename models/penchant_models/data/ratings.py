"""Ratings as arrays, grouped by user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data.arrays import Floats, Indices, Longs
from penchant_models.data.by_user import ByUser, RowIndex, order_within

Features = Mapping[str, str | float | bool | list[str]]


class Scale(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Ratings(ByUser):
    """The ratings of one user or of many."""

    values: Floats
    times: Longs  # microseconds of Unix time
    contexts: Indices  # positions in `context_table`
    context_table: Sequence[Features]  # starts with the empty context
    user_features: Sequence[Features]  # one entry per user

    @classmethod
    def from_columns(
        cls,
        users: ArrayLike,
        items: ArrayLike,
        values: ArrayLike,
        times: ArrayLike,
        user_features: Sequence[Features],
        contexts: ArrayLike | None = None,
        context_table: Sequence[Features] = ({},),
    ) -> Self:
        """Groups rows that come in any order. `users` are positions in `user_features`."""
        users, items, times = np.asarray(users, np.int32), np.asarray(items, np.int32), np.asarray(times, np.int64)
        contexts = np.zeros(len(items), np.int32) if contexts is None else np.asarray(contexts, np.int32)
        order = order_within(users, items * np.int64(len(context_table)) + contexts)
        users = users[order]
        order = order[order_within(users, times[order])]
        offsets = users.searchsorted(np.arange(len(user_features) + 1, dtype=np.int32))
        values = np.asarray(values, np.float32)
        return cls(offsets, items[order], values[order], times[order], contexts[order], context_table, user_features)

    @classmethod
    def of_user(cls, items: ArrayLike, values: ArrayLike, features: Features | None = None) -> Self:
        """One user's ratings, all given at one time."""
        zeros = np.zeros(np.shape(items), np.int32)
        return cls.from_columns(zeros, items, values, zeros, [features or {}])

    @classmethod
    def join(cls, parts: Sequence[Ratings], context_table: Sequence[Features]) -> Self:
        """One part's users after another's. All of them number their contexts by `context_table`."""
        offsets = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum()
        columns = zip(*((part.items, part.values, part.times, part.contexts) for part in parts), strict=True)
        items, values, times, contexts = map(np.concatenate, columns)
        features = [own for part in parts for own in part.user_features]
        return cls(offsets, items, values, times, contexts, context_table, features)

    def is_timed(self) -> bool:
        """Whether any user's ratings differ in time."""
        offsets = self.offsets[self.offsets < len(self)]
        return bool((np.maximum.reduceat(self.times, offsets) > self.times[offsets]).any())

    def at_least(self, value: float) -> Self:
        return self.where(self.values >= value)

    def of_raters(self) -> Self:
        """Without the users who have no rating."""
        raters = np.flatnonzero(np.diff(self.offsets))
        return self._selected(np.append(0, self.offsets[raters + 1]), slice(None), raters)

    def _selected(self, offsets: Longs, rows: RowIndex, users: slice | Longs | None) -> Self:
        # Zeros that are never written take no memory.
        contexts = self.contexts[rows] if len(self.context_table) > 1 else np.zeros(offsets[-1], np.int32)
        features = self.user_features
        if users is not None:
            features = features[users] if isinstance(users, slice) else [features[user] for user in users]
        columns = self.items[rows], self.values[rows], self.times[rows], contexts
        return type(self)(offsets, *columns, self.context_table, features)
