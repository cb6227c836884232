"""What ratings and actions share: rows that are grouped by user, each user's oldest first."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from penchant_models.data.arrays import Indices, Longs, Mask, row_numbers

RowIndex = slice | Longs | Mask


@dataclass(frozen=True)
class ByUser(ABC):
    """User u owns rows `offsets[u]:offsets[u + 1]`."""

    offsets: Longs
    items: Indices

    def __len__(self) -> int:
        return len(self.items)

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    def users(self) -> Indices:
        """The user of each row."""
        return row_numbers(self.offsets)

    def of_users(self, start: int, stop: int) -> Self:
        """A range of the users, sharing their rows."""
        rows = slice(self.offsets[start], self.offsets[stop])
        return self._selected(self.offsets[start : stop + 1] - self.offsets[start], rows, slice(start, stop))

    def each(self) -> list[Self]:
        """Every user alone. Each has a copy of their rows, which keeps no other's alive."""
        if self.n_users == 1:
            return [self]
        return [
            self._selected(np.array([0, stop - start]), np.arange(start, stop), slice(user, user + 1))
            for user, (start, stop) in enumerate(pairwise(self.offsets.tolist()))
        ]

    def take(self, users: Longs) -> Self:
        """The given users."""
        lengths = self.offsets[users + 1] - self.offsets[users]
        offsets = np.append(0, lengths.cumsum())
        rows = np.arange(offsets[-1]) + (self.offsets[users] - offsets[:-1]).repeat(lengths)
        return self._selected(offsets, rows, users)

    def where(self, keep: Mask) -> Self:
        """The same users, with only the marked rows."""
        return self._selected(np.concatenate(([0], np.cumsum(keep)))[self.offsets], keep, None)

    @abstractmethod
    def _selected(self, offsets: Longs, rows: RowIndex, users: slice | Longs | None) -> Self:
        """These rows of these users, or of all the users."""


def order_within(users: Indices, keys: Longs) -> Longs:
    """A stable sort by user and then key, as complex numbers sort. Unlike `lexsort`, it gains from what is in order."""
    pairs = users.astype(np.complex128)
    pairs.imag = keys
    return pairs.argsort(kind="stable")
