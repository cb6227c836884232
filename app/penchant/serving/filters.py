"""`where`, `boost` and `max_per` by a served model's positions. A kept mask is mended item by item after edits."""

import hashlib
import threading
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
from cachetools import LRUCache
from pydantic_core import to_json

from penchant import clock
from penchant.schemas.filters import Boost, Condition, Where, is_relative
from penchant.serving.catalogue import Catalogue, CatalogueItem
from penchant.serving.edit_log import EditLog
from penchant.serving.feature_index import FeatureIndex, Matches, tokens_of
from penchant_models.data import Floats, Indices, Mask
from penchant_models.lists import Cap

CACHE_BYTES = 32 * 2**20
MOST_MENDED = 1000  # edited items; past this, a mask is quicker to make afresh

Positions = Callable[[Indices], Indices]  # from keys, with −1 for one that has none


class Filters:
    def __init__(
        self, catalogue: Catalogue, entries: Sequence[CatalogueItem | None], positions: Positions, log: EditLog
    ) -> None:
        """`entries` are the model's own, by position."""
        self._catalogue, self._entries, self._positions, self._log = catalogue, entries, positions, log
        self._masks: LRUCache[bytes, tuple[Mask, int]] = LRUCache(max(CACHE_BYTES // (len(entries) + 4096), 1))
        self._lock = threading.Lock()

    def factors(self, boosts: Sequence[Boost]) -> Floats | None:
        if not boosts:
            return None
        masks = [self.matching(boost.where) for boost in boosts]
        boosted = np.flatnonzero(np.logical_or.reduce(masks))
        products = np.ones(len(boosted))
        for boost, mask in zip(boosts, masks, strict=True):
            products[mask[boosted]] *= boost.factor
        factors = np.ones(len(self._entries), np.float32)
        factors[boosted] = products.clip(1e-12, 1e12)
        return factors

    def cap(self, name: str, most: int) -> Cap:
        def values(position: int) -> set[str]:
            entry = self._entries[position]
            return tokens_of(entry.features[name]) if entry and name in entry.features else set()

        def holders(wanted: Collection[str]) -> Indices:
            return self._positions(
                self._catalogue.matches(name, Condition.model_construct(any_of=list(wanted))).required[0]
            )

        return Cap(most, values, holders)

    def matching(self, where: Where) -> Mask:
        second = second_of(where)
        digest = hashlib.sha256(to_json((where, second))).digest()
        with self._lock:
            now, kept = self._log.count, self._masks.get(digest)
            if kept and len(edited := self._log.edited(kept[1])) <= MOST_MENDED:
                if edited:
                    kept[0][edited], self._masks[digest] = self._among(edited, where, second), (kept[0], now)
                return kept[0]
        matches = [self._catalogue.matches(name, condition, second) for name, condition in where.items()]
        mask = _meeting(matches, len(self._entries), self._positions)
        with self._lock:
            self._masks[digest] = mask, now
        return mask

    def _among(self, positions: list[int], where: Where, second: int) -> Mask:
        indexes = {name: FeatureIndex(name) for name in where}
        for at, position in enumerate(positions):
            features = entry.features if (entry := self._entries[position]) else {}
            for name in indexes.keys() & features.keys():
                indexes[name].add(at, features[name])
        return _meeting([indexes[name].matches(where[name], second) for name in where], len(positions), np.asarray)


def second_of(where: Where) -> int:
    """The `now` of its conditions, or 0 if they have none."""
    return clock.now() // clock.SECOND if where and is_relative(where) else 0


def _meeting(matches: Iterable[Matches], size: int, positions: Positions) -> Mask:
    mask = np.ones(size + 1, np.bool_)  # whose last entry takes the −1s
    for required, refused in matches:
        mask[positions(refused)] = False
        for keys in required:
            marked = np.zeros(size + 1, np.bool_)
            marked[positions(keys)] = True
            mask &= marked
    return mask[:-1]
