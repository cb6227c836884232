"""What a list can be asked for, and what comes back."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from penchant_models.config import Order, Window
from penchant_models.data import Features, Floats, Indices, Mask
from penchant_models.data.arrays import read_only
from penchant_models.kernels.selection import FilterArrays
from penchant_models.retrieval.trends import Trends

NO_ITEMS = np.empty(0, np.int32)
_NO_MASK, _NO_BOOST = read_only(np.empty(0, bool)), read_only(np.empty(0, np.float32))
NO_FILTER = FilterArrays(NO_ITEMS, _NO_MASK, _NO_BOOST, 1.0)


class Cap(NamedTuple):
    """At most so many items of a list may share a value of some feature."""

    most: int
    values: Callable[[int], Collection[Hashable]]  # of an item
    holders: Callable[[Collection[Any]], Indices]  # the items that have any of these values


class Like(NamedTuple):
    """Asks for the items that go with these ones."""

    items: Indices  # with −1 for an unknown one
    by: str | None = None  # CONTENT, or a type of event
    personal: bool = False  # whether the user's taste has a say in the order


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
    order: Order = "score"
    diversity: float = 0.0
    context: Features = field(default_factory=dict)
    group: Literal["average", "least_misery"] = "average"
    repeats: bool = False  # whether items that the user has events on may be listed
    window: Window = "day"  # of `order="trending"`
    trends: Trends | None = None  # the live counts; by default, those at the end of training
    keys: Indices | None = None  # a number for each position that rises in order of creation; by default, its own
    explore: float = 0.0  # the share of the places that go to little-seen items
    seed: int = 0  # of exploring: the same one gives the same picks
    pins: Mapping[int, int] = field(default_factory=dict)  # items by place, from 0. They outrank `exclude` and history
    caps: Sequence[Cap] = ()
    shown: Indices = field(default_factory=lambda: NO_ITEMS)  # the list's places so far, with −1 for an item now gone
    like: Like | None = None

    @property
    def has_rules(self) -> bool:
        return bool(self.pins or self.caps or self.explore)

    def keys_of(self, size: int) -> Indices:
        return np.arange(1, size + 1, dtype=np.int32) if self.keys is None else self.keys[:size]


class Ranked(NamedTuple):
    items: Indices
    scores: Floats
    ratings: Floats  # NaN without a rating model
    sources: NDArray[np.int8]

    @classmethod
    def of(cls, items: Indices, scores: Floats, ratings: Floats, source: int) -> Self:
        return cls(items, scores, ratings, np.frombuffer(bytes((source,)) * len(items), np.int8))


class ItemFilter(NamedTuple):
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
        return cls(
            size, np.concatenate((query.exclude, query.shown, *skip), dtype=np.int32), query.allowed, query.boost
        )

    def arrays(self) -> FilterArrays:
        allowed = _NO_MASK if self.allowed is None else read_only(self.allowed)
        if self.boost is None:
            return FilterArrays(self.skip, allowed, _NO_BOOST, 1.0)
        boost = read_only(np.asarray(self.boost, np.float32))
        return FilterArrays(self.skip, allowed, boost, float(boost.max(initial=1e-30)))

    def within(self, allowed: Mask) -> Self:
        return self._replace(allowed=allowed if self.allowed is None else allowed & self.allowed)

    def passing(self) -> Mask:
        passing = np.ones(self.size, bool) if self.allowed is None else self.allowed.copy()
        passing[self._known(self.skip)] = False
        return passing

    def select(self, items: Indices | None = None) -> Indices:
        """The distinct items that pass, of these or of the whole catalogue."""
        if items is None:
            return np.flatnonzero(self.passing()).astype(np.int32)
        items = np.sort(self._known(items)).astype(np.int32)
        kept, places = np.diff(items, prepend=-1, append=-1) > 0, items.searchsorted(self.skip)
        kept[places[np.append(items, -2)[places] == self.skip]] = False
        items = items[kept[:-1]]
        return items if self.allowed is None else items[self.allowed[items]]

    def boosted(self, items: Indices, scores: Floats) -> Floats:
        return scores if self.boost is None else scores * self.boost[items]

    def _known(self, items: Indices) -> Indices:
        return items[(items >= 0) & (items < self.size)]
