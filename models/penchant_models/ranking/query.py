"""What a list can be asked for, and what comes back."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Features, Floats, Indices, Mask

NO_ITEMS = np.empty(0, np.int32)


@dataclass(frozen=True)
class Query:
    """Masks and factors have one entry for each item position, trained and added."""

    n: int = 10
    offset: int = 0
    allowed: Mask | None = None
    exclude: Indices = field(default_factory=lambda: NO_ITEMS)
    candidates: Indices | None = None  # rank only these
    include_rated: bool = False
    boost: Floats | None = None  # positive factors on the scores
    min_rating: float | None = None
    order: Literal["score", "rating"] = "score"
    diversity: float = 0.0
    context: Features = field(default_factory=dict)
    group: Literal["average", "least_misery"] = "average"


class Ranked(NamedTuple):
    items: Indices
    scores: Floats
    ratings: Floats
    sources: NDArray[np.int8]


class Sieve(NamedTuple):
    """The part of a query that can be applied to an item before it is scored."""

    size: int
    skip: Indices = NO_ITEMS
    allowed: Mask | None = None
    boost: Floats | None = None

    @classmethod
    def of(cls, query: Query, size: int, *skip: Indices) -> Self:
        for name, array in (("allowed", query.allowed), ("boost", query.boost)):
            if array is not None and len(array) != size:
                raise ValueError(f"{name} has {len(array)} entries for {size} items")
        return cls(size, np.concatenate((query.exclude, *skip), dtype=np.int32), query.allowed, query.boost)

    def sift(self, items: Indices | None = None) -> Indices:
        """The distinct items that pass, of these or of the whole catalogue."""
        items = np.arange(self.size) if items is None else np.unique(items[(items >= 0) & (items < self.size)])
        if self.allowed is not None:
            items = items[self.allowed[items]]
        return items[~np.isin(items, self.skip)].astype(np.int32)

    def boosted(self, items: Indices, scores: Floats) -> Floats:
        return scores if self.boost is None else scores * self.boost[items]
