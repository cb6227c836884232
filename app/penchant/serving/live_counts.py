"""A version's trends, moved on by the feed since its snapshot."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from penchant.store.feed import Cursor
from penchant_models.data import Indices
from penchant_models.retrieval.trends import Trends

SPARE = 0.1  # room for new items, as a share of the catalogue: more copies the counts less often


@dataclass
class LiveCounts:
    trends: Trends
    cursor: Cursor

    @property
    def fed(self) -> int:
        return sum(self.cursor)

    def following(self, positions: Indices, size: int) -> Self:
        """For a catalogue of `size` items, in which the earlier ones have these positions, or −1."""
        if size <= len(self.trends.first) and _in_place(positions):
            return self
        return type(self)(self.trends.moved(int(size * (1 + SPARE)) + 1, positions), self.cursor)


def _in_place(positions: Indices) -> bool:
    return bool((positions == np.arange(len(positions))).all())
