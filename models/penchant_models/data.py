"""Ids, ratings and features, as the models take them."""

import json
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Longs = NDArray[np.int64]
Mask = NDArray[np.bool_]
Number = TypeVar("Number", bound=np.generic)
Features = Mapping[str, str | float | bool | list[str]]

SOURCES = ("personal", "features", "popular")  # what an answer rests on
PERSONAL, FEATURES, POPULAR = range(3)


def read_only(array: NDArray[Number]) -> NDArray[Number]:
    """A view that cannot be written to."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view


class Scale(NamedTuple):
    low: float
    high: float


class Row(NamedTuple):
    """One rating, by external ids. A plain tuple with the first three fields or more does as well."""

    user: str
    item: str
    rating: float
    timestamp: float = 0.0  # Unix seconds
    context: Features = {}


class IdMap:
    """External ids and their positions in the arrays."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._own_ids = tuple(ids)
        self._own = {name: at for at, name in enumerate(self._own_ids)}
        self._added_ids: tuple[str, ...] = ()
        self._added: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._own_ids) + len(self._added_ids)

    @property
    def ids(self) -> tuple[str, ...]:
        """A copy if any were added, so `at` is the way to a few of them."""
        return self._own_ids + self._added_ids

    def at(self, positions: Indices) -> list[str]:
        own, added, count = self._own_ids, self._added_ids, len(self._own_ids)
        return [own[at] if at < count else added[at - count] for at in positions.tolist()]

    @property
    def positions(self) -> Mapping[str, int]:
        return ChainMap(self._own, self._added) if self._added else self._own

    def find(self, ids: Iterable[str]) -> Indices:
        """Each id's position, or -1 for an unknown one."""
        own, added = self._own, self._added
        return np.array([own[name] if name in own else added.get(name, -1) for name in ids], np.int32)

    def with_added(self, ids: Iterable[str]) -> Self:
        """The ids that this map was made with, and then exactly these. It shares the first ones' index."""
        extended = copy(self)
        extended._added = {name: at for at, name in enumerate(ids, len(self._own))}
        if any(name in self._own for name in extended._added):
            raise ValueError("an id that is already there cannot be added")
        extended._added_ids = tuple(extended._added)
        return extended


@dataclass(frozen=True)
class Ratings:
    """The ratings of one user or of many: user u owns rows `offsets[u]:offsets[u + 1]`, oldest first."""

    offsets: Longs
    items: Indices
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
        order = _order_within(users, items * np.int64(len(context_table)) + contexts)
        users = users[order]
        order = order[_order_within(users, times[order])]
        offsets = users.searchsorted(np.arange(len(user_features) + 1, dtype=np.int32))
        values = np.asarray(values, np.float32)
        return cls(offsets, items[order], values[order], times[order], contexts[order], context_table, user_features)

    @classmethod
    def of_user(cls, items: ArrayLike, values: ArrayLike, features: Features | None = None) -> Self:
        """One user's ratings, all given at one time."""
        zeros = np.zeros(np.shape(items), np.int32)
        return cls.from_columns(zeros, items, values, zeros, [features or {}])

    @classmethod
    def join(cls, parts: Sequence["Ratings"], context_table: Sequence[Features]) -> Self:
        """One part's users after another's. All of them number their contexts by `context_table`."""
        offsets = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum()
        columns = zip(*((part.items, part.values, part.times, part.contexts) for part in parts), strict=True)
        items, values, times, contexts = map(np.concatenate, columns)
        features = [own for part in parts for own in part.user_features]
        return cls(offsets, items, values, times, contexts, context_table, features)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    def users(self) -> Indices:
        """The user of each row."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), np.diff(self.offsets))

    def of_users(self, start: int, stop: int) -> Self:
        """A range of the users, sharing their rows."""
        rows = slice(self.offsets[start], self.offsets[stop])
        columns = self.items[rows], self.values[rows], self.times[rows], self.contexts[rows]
        offsets = self.offsets[start : stop + 1] - self.offsets[start]
        return type(self)(offsets, *columns, self.context_table, self.user_features[start:stop])

    def take(self, users: Longs) -> Self:
        """The given users."""
        lengths = self.offsets[users + 1] - self.offsets[users]
        offsets = np.append(0, lengths.cumsum())
        rows = np.arange(offsets[-1]) + (self.offsets[users] - offsets[:-1]).repeat(lengths)
        columns = self.items[rows], self.values[rows], self.times[rows], self.contexts[rows]
        return type(self)(offsets, *columns, self.context_table, [self.user_features[user] for user in users])

    def is_timed(self) -> bool:
        """Whether any user's ratings differ in time."""
        offsets = self.offsets[self.offsets < len(self)]
        return bool((np.maximum.reduceat(self.times, offsets) > self.times[offsets]).any())

    def where(self, keep: Mask) -> Self:
        """The same users, with only the marked rows."""
        offsets = np.concatenate(([0], np.cumsum(keep)))[self.offsets]
        columns = self.items[keep], self.values[keep], self.times[keep]
        # Zeros that are never written take no memory.
        contexts = self.contexts[keep] if len(self.context_table) > 1 else np.zeros(offsets[-1], np.int32)
        return type(self)(offsets, *columns, contexts, self.context_table, self.user_features)

    def at_least(self, value: float) -> Self:
        return self.where(self.values >= value)


@dataclass(frozen=True)
class Dataset:
    """What a training run sees. It holds no user ids, and every item in it has a rating."""

    ratings: Ratings
    items: IdMap
    item_features: Sequence[Features]  # one entry per item
    scale: Scale

    @classmethod
    def from_rows(
        cls,
        rows: Iterable[Sequence[Any]],
        scale: tuple[float, float] | None = None,
        user_features: Mapping[str, Features] | None = None,
        item_features: Mapping[str, Features] | None = None,
    ) -> Self:
        """From `Row`s. The newest rating of a user, item and context counts. The scale defaults to their range."""
        newest: dict[tuple[str, str, str], Row] = {}
        for row in (Row(*fields) for fields in rows):
            key = str(row.user), str(row.item), context_key(row.context)
            if key not in newest or newest[key].timestamp <= row.timestamp:
                newest[key] = row
        values = np.array([row.rating for row in newest.values()], np.float64)
        if not len(values) or not np.isfinite(values).all():
            raise ValueError("ratings must be finite numbers, and there must be at least one")
        low, high = scale or (values.min(), values.max())
        if values.min() < low or values.max() > high:
            raise ValueError(f"a rating lies outside the scale {low:g} to {high:g}")
        user_ids, item_ids, keys = zip(*newest, strict=True)
        users, items = IdMap(dict.fromkeys(user_ids)), IdMap(dict.fromkeys(item_ids))
        contexts = IdMap(dict.fromkeys((context_key({}), *keys)))
        ratings = Ratings.from_columns(
            users.find(user_ids),
            items.find(item_ids),
            values,
            [round(row.timestamp * 1e6) for row in newest.values()],
            [(user_features or {}).get(user, {}) for user in users.ids],
            contexts.find(keys),
            [json.loads(key) for key in contexts.ids],
        )
        features = [(item_features or {}).get(item, {}) for item in items.ids]
        return cls(ratings, items, features, Scale(float(low), float(high)))


def _order_within(users: Indices, keys: Longs) -> Longs:
    """A stable sort by user and then key, as complex numbers sort. Unlike `lexsort`, it gains from what is in order."""
    pairs = users.astype(np.complex128)
    pairs.imag = keys
    return pairs.argsort(kind="stable")


def grouped(keys: Indices, count: int) -> tuple[Longs, Indices]:
    """Offsets and an order that group entries by their keys, which are below `count`. A stable counting sort."""
    rows = np.arange(len(keys) + 1, dtype=np.int32)
    columns = csr_array((np.ones(len(keys), np.bool_), keys, rows), (len(keys), count)).tocsc()
    return columns.indptr.astype(np.int64), columns.indices.astype(np.int32, copy=False)


def context_key(context: Features) -> str:
    """Equal for equal contexts."""
    return json.dumps(dict(context), sort_keys=True) if context else "{}"
