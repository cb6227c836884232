"""Affinity: how likely a user is to pick an item next, learned from who rated what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from penchant_models.config import Frozen
from penchant_models.data import Features, Floats, Indices, Longs, Ratings
from penchant_models.kernels.affinity import add_rows


class Mix(Frozen):
    liking: float = 1.0


@dataclass(frozen=True)
class Ranker:
    starts: Longs
    targets: Indices
    links: Floats
    prior: Floats
    settings: Mix
    added: int | None = None

    def with_items(self, features: Sequence[Features]) -> Self:
        """The trained items, followed by exactly these added ones."""
        return replace(self, added=len(features))

    def affinity(self, ratings: Ratings) -> Floats:
        rows = ratings.items[(ratings.items >= 0) & (ratings.items < len(self.prior))]
        sums = np.concatenate((self.prior, np.full(self.added or 0, 1e-6, np.float32)))
        add_rows(rows, np.ones(len(rows), np.float32), self.starts, self.targets, self.links, sums)
        return sums
