"""Ids, ratings and features, as the models take them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Longs = NDArray[np.int64]
Mask = NDArray[np.bool_]
Features = Mapping[str, str | float | bool | list[str]]


class Scale(NamedTuple):
    low: float
    high: float


class IdMap:
    """External ids and their positions in the arrays."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = tuple(ids)
        self.positions: Mapping[str, int] = {name: at for at, name in enumerate(self.ids)}

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, ids: Iterable[str]) -> Indices:
        """Each id's position, or -1 for an unknown one."""
        return np.array([self.positions.get(name, -1) for name in ids], np.int32)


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
        order = np.lexsort((contexts, items, times, users))
        offsets = np.zeros(len(user_features) + 1, np.int64)
        np.cumsum(np.bincount(users, minlength=len(user_features)), out=offsets[1:])
        values = np.asarray(values, np.float32)
        return cls(offsets, items[order], values[order], times[order], contexts[order], context_table, user_features)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    def users(self) -> Indices:
        """The user of each row."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), np.diff(self.offsets))

    def where(self, keep: Mask) -> Self:
        """The same users, with only the marked rows."""
        offsets = np.concatenate(([0], np.cumsum(keep)))[self.offsets]
        columns = self.items[keep], self.values[keep], self.times[keep], self.contexts[keep]
        return type(self)(offsets, *columns, self.context_table, self.user_features)


@dataclass(frozen=True)
class Dataset:
    """What a training run sees. It holds no user ids, and every item in it has a rating."""

    ratings: Ratings
    items: IdMap
    item_features: Sequence[Features]  # one entry per item
    scale: Scale
