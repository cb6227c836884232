"""The vocabulary of user or item ids."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Self

import numpy as np

from penchant_models.data.arrays import Indices


class IdMap:
    """External ids and their positions in the arrays."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._own_ids = tuple(ids)
        self._own = {name: at for at, name in enumerate(self._own_ids)}
        self._added_ids: list[str] = []
        self._added: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._own_ids) + len(self._added_ids)

    @property
    def ids(self) -> tuple[str, ...]:
        """A copy if any were added, so `at` is the way to a few of them."""
        return self._own_ids + tuple(self._added_ids)

    def at(self, positions: Indices) -> list[str]:
        own, added, count = self._own_ids, self._added_ids, len(self._own_ids)
        return [own[at] if at < count else added[at - count] for at in positions.tolist()]

    @property
    def positions(self) -> Mapping[str, int]:
        return ChainMap(self._added, self._own) if self._added else self._own

    def find(self, ids: Iterable[str]) -> Indices:
        """Each id's position, or -1 for an unknown one."""
        own, added = self._own, self._added
        return np.array([added[name] if name in added else own.get(name, -1) for name in ids], np.int32)

    def without_added(self) -> Self:
        """A copy with only the ids that this map was made with. It shares their index."""
        bare = copy(self)
        bare._added_ids, bare._added = [], {}
        return bare

    def add(self, ids: Sequence[str]) -> None:
        """Gives them the next positions, in place. An id that is already there moves."""
        first = len(self)
        self._added_ids += ids
        self._added.update(zip(ids, range(first, len(self)), strict=True))
