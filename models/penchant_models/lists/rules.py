"""Fills a list's places in turn, under its pins, caps and share for exploring.

What fills a place depends only on the places before it, so a longer list starts with the shorter one.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from penchant_models.ranking import ItemFilter, Query
from penchant_models.ranking.top_k import Shortlist
from penchant_models.rating.model import EXPLORE, PINNED

# Under caps, a list is read to these depths in turn. Then it is made afresh, without the values that are full.
DEPTHS = (64, 256, 1024)
STARTS = 2**16

Lister = Callable[[ItemFilter, int], Shortlist]  # the first so many items that pass, in order


class Place(NamedTuple):
    item: int
    score: float | None = None  # None for an item that a rule put there
    source: int | None = None  # which rule did


def places(query: Query, item_filter: ItemFilter, pins: Mapping[int, int], usual: Lister, drawn: Lister) -> list[Place]:
    """From the first place after those shown, to the page's end. In a short list, later pins move up."""
    first, count = len(query.shown), query.offset + query.n
    pins = {place: pins[place] for place in sorted(pins) if place >= first and pins[place] not in query.shown}
    tally = _Tally(query, item_filter)
    for item in (*query.shown[query.shown >= 0].tolist(), *pins.values()):
        tally.add(item)
    listed, explored, found = tally.admitted(usual, count), tally.admitted(drawn, count), list[Place]()
    # The places that explore are evenly spaced, from a start that the seed gives.
    steps = (np.arange(first, first + count + 1) * query.explore + (query.seed % STARTS + 0.5) / STARTS).astype(int)
    for place, explores in enumerate(np.diff(steps).tolist(), first):
        if place in pins:
            found.append(Place(pins.pop(place), source=PINNED))
        elif explores and (pick := next(explored, None)):
            found.append(Place(pick.item, source=EXPLORE))
        elif pick := next(listed, None):
            found.append(pick)
        elif pins:
            found.append(Place(pins.pop(min(pins)), source=PINNED))
        else:
            break
    return found


class _Tally:
    """The items that have a place, and how many of them have each value under each cap."""

    def __init__(self, query: Query, item_filter: ItemFilter) -> None:
        self._filter, self._items = item_filter, set[int]()
        self._caps = [(cap, Counter[Hashable]()) for cap in query.caps]

    def add(self, item: int) -> None:
        self._items.add(item)
        for cap, counts in self._caps:
            counts.update(cap.values(item))

    def admitted(self, lister: Lister, count: int) -> Iterator[Place]:
        """The lister's items that may still have a place, each counted as it is given. `count` places are wanted."""
        item_filter, least = self._filter, np.inf
        while True:
            read = 0
            for depth in DEPTHS if self._caps else (count + len(self._items),):
                items, scores = lister(item_filter, depth)
                for item, score in zip(items[read:].tolist(), scores[read:].tolist(), strict=True):
                    if item not in self._items and self._has_room(item):
                        self.add(item)
                        yield Place(item, least := min(score, least))
                if (read := len(items)) < depth:
                    return
            item_filter = self._remaining(item_filter._replace(skip=np.concatenate((item_filter.skip, items))))

    def _has_room(self, item: int) -> bool:
        return all(counts[value] < cap.most for cap, counts in self._caps for value in cap.values(item))

    def _remaining(self, item_filter: ItemFilter) -> ItemFilter:
        allowed = np.ones(item_filter.size + 1, np.bool_)  # whose last entry takes any −1
        for cap, counts in self._caps:
            allowed[cap.holders([value for value, count in counts.items() if count >= cap.most])] = False
        return item_filter.within(allowed[:-1])
