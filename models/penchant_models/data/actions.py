"""Actions: what users did, whether they rated an item or had an event on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from penchant_models.data.arrays import Floats, Longs, Mask
from penchant_models.data.by_user import ByUser, RowIndex, order_within
from penchant_models.data.ratings import Ratings

Types = NDArray[np.int8]

RATING = 0  # the type of an action that is a rating; events' types are numbered from 1
RATING_NAME = "rating"  # what a goal calls good ratings
DAY = 86_400_000_000  # microseconds


@dataclass(frozen=True)
class Actions(ByUser):
    types: Types
    values: Floats  # of the ratings; 0 for an event
    times: Longs  # microseconds of Unix time

    @classmethod
    def of_events(cls, users: ArrayLike, items: ArrayLike, types: ArrayLike, times: ArrayLike, n_users: int) -> Self:
        """Groups events that come in any order."""
        users, times = np.asarray(users, np.int32), np.asarray(times, np.int64)
        order = order_within(users, times)
        offsets = users[order].searchsorted(np.arange(n_users + 1, dtype=np.int32))
        items, types = np.asarray(items, np.int32)[order], np.asarray(types, np.int8)[order]
        return cls(offsets, items, types, np.zeros(len(order), np.float32), times[order])

    @classmethod
    def none(cls, n_users: int) -> Self:
        return cls.of_events([], [], [], [], n_users)

    @classmethod
    def of(cls, ratings: Ratings, events: Actions | None = None) -> Self:
        """Both kinds of the same users, in order of time. Of a user's ratings of one item, the newest counts."""
        if len(ratings.context_table) > 1:
            ratings = ratings.where(newest_of_each_item(ratings))
        rated = cls(ratings.offsets, ratings.items, np.zeros(len(ratings), np.int8), ratings.values, ratings.times)
        if not events:
            return rated
        if not rated:
            return cls(events.offsets, *events.columns)
        both = cls.join([events, rated])
        order = order_within(np.concatenate((events.users(), rated.users())), both.times)
        return both._selected(events.offsets + rated.offsets, order, None)

    @classmethod
    def join(cls, parts: Sequence[Actions]) -> Self:
        """One part's users after another's."""
        offsets = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum()
        return cls(offsets, *map(np.concatenate, zip(*(part.columns for part in parts), strict=True)))

    @property
    def columns(self) -> tuple[NDArray[np.int32], Types, Floats, Longs]:
        return self.items, self.types, self.values, self.times

    def before(self, row: int, user: int, most: int) -> Self:
        """That user alone, with at most so many of their rows just before this one."""
        first = max(self.offsets[user], row - most)
        return self._selected(np.array([0, row - first]), slice(first, row), None)

    def ratings(self) -> Ratings:
        own = self.where(self.types == RATING) if self.types.any() else self
        contexts = np.zeros(len(own), np.int32)
        return Ratings(own.offsets, own.items, own.values, own.times, contexts, ({},), [{}] * own.n_users)

    def _selected(self, offsets: Longs, rows: RowIndex, users: slice | Longs | None) -> Self:
        return type(self)(offsets, self.items[rows], self.types[rows], self.values[rows], self.times[rows])


def previous_of_item(rows: ByUser) -> Longs:
    """For each row, the same user's last earlier row on the same item, or −1."""
    pairs = rows.users().astype(np.int64) << 32 | rows.items.view(np.uint32)
    order, previous = pairs.argsort(kind="stable"), np.full(len(rows), -1)
    again = np.flatnonzero(np.diff(pairs[order]) == 0)
    previous[order[again + 1]] = order[again]
    return previous


def newest_of_each_item(rows: ByUser) -> Mask:
    newest = np.ones(len(rows) + 1, np.bool_)
    newest[previous_of_item(rows)] = False
    return newest[:-1]


def first_of_the_day(actions: Actions) -> Mask:
    """Marks each user's first action on an item in a day (UTC). Only those count in a trend."""
    if not actions.types.any():
        return np.ones(len(actions), np.bool_)
    previous, days = previous_of_item(actions), actions.times // DAY
    return np.asarray((previous < 0) | (days[previous] != days))
