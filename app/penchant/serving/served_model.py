"""One version joined with the catalogue at one revision: item keys, ids and filters as the model's positions."""

import hashlib
import itertools
import threading
from collections.abc import Collection, Iterable, Sequence
from typing import Self

import numpy as np
from cachetools import LRUCache
from pydantic_core import to_json

from penchant.errors import Invalid
from penchant.schemas.filters import Boost, Where
from penchant.serving.catalogue import Catalogue
from penchant.store.items import StoredItem
from penchant_models.config import Algorithm
from penchant_models.data import Floats, Indices, Mask
from penchant_models.recommender import Recommender

MASK_CACHE_BYTES = 32 * 2**20
_serials = itertools.count()


class ServedModel:
    def __init__(
        self,
        version: int | None,
        recommender: Recommender,
        catalogue: Catalogue,
        last_key: int,
        trained_keys: Indices,
        added: dict[int, StoredItem],
        hidden: set[int],
    ) -> None:
        """`trained_keys` holds 0 for a trained item that has been deleted since.

        An item with a key above `last_key` was created after training, and is new even if it has a trained item's id.
        """
        self.serial = next(_serials)
        self.version = version
        self.recommender = recommender
        self.catalogue = catalogue
        self.last_key = last_key
        self._trained_keys, self._added, self._hidden = trained_keys, added, hidden
        keys = np.concatenate((trained_keys, np.array(sorted(added), np.int32)))
        # The last entry stays -1, and stands for every key that is newer than this revision.
        self._positions = np.full(keys.max(initial=0) + 2, -1, np.int32)
        self._positions[keys] = np.arange(len(keys))
        self._positions[0] = -1
        self._size, self._keys = len(keys), np.append(keys, 0)
        visible = (keys > 0) & ~self._marking(np.fromiter(hidden, np.int32))
        self._visible = None if visible.all() else visible
        self._masks: LRUCache[bytes, Mask] = LRUCache(max(MASK_CACHE_BYTES // (self._size + 4096), 1))
        self._lock = threading.Lock()

    @classmethod
    def of(cls, version: int | None, recommender: Recommender, catalogue: Catalogue, last_key: int) -> Self:
        blank = cls(version, recommender, catalogue, last_key, np.zeros(recommender.trained, np.int32), {}, set())
        return blank.after((), list(catalogue.by_key.values()))

    def after(self, touched: Collection[int], changed: Sequence[StoredItem]) -> Self:
        """The next revision: the `touched` keys are gone, unless they are among the `changed` items."""
        trained_keys = np.where(np.isin(self._trained_keys, list(touched)), 0, self._trained_keys)
        added = {key: entry for key, entry in self._added.items() if key not in touched}
        positions = self.recommender.items.find(entry.item for entry in changed)
        for entry, position in zip(changed, positions.tolist(), strict=True):
            if 0 <= position < len(trained_keys) and entry.key <= self.last_key:
                trained_keys[position] = entry.key
            else:
                added[entry.key] = entry
        recommender = self.recommender
        if added != self._added:
            features = {added[key].item: added[key].features for key in sorted(added)}
            recommender = recommender.with_items(features, reusing_ids=True)
        hidden = self._hidden.difference(touched).union(entry.key for entry in changed if entry.hidden)
        return type(self)(self.version, recommender, self.catalogue, self.last_key, trained_keys, added, hidden)

    def using(self, algorithm: Algorithm | None) -> Recommender:
        if algorithm is None or self.version is None:
            return self.recommender
        if algorithm not in self.recommender.algorithms:
            raise Invalid(f"algorithm: version {self.version} has only {', '.join(self.recommender.algorithms)}")
        return self.recommender.using(algorithm)

    def positions(self, keys: Indices) -> Indices:
        return self._positions.take(keys, mode="clip")

    def find(self, items: Iterable[str]) -> Indices:
        """Positions by id; −1 for an item that is unknown, or deleted since training."""
        positions = self.recommender.items.find(items)
        positions[self._keys[positions] == 0] = -1
        return positions

    def allowed(self, where: Where) -> Mask | None:
        """The items that a list may hold; None for all."""
        if not where:
            return self._visible
        return self._matching(where) if self._visible is None else self._matching(where) & self._visible

    def factors(self, boosts: Sequence[Boost]) -> Floats | None:
        if not boosts:
            return None
        masks = [self._matching(boost.where) for boost in boosts]
        boosted = np.flatnonzero(np.logical_or.reduce(masks))
        products = np.ones(len(boosted))
        for boost, mask in zip(boosts, masks, strict=True):
            products[mask[boosted]] *= boost.factor
        factors = np.ones(self._size, np.float32)
        factors[boosted] = products.clip(1e-12, 1e12)
        return factors

    def _matching(self, where: Where) -> Mask:
        digest = hashlib.sha256(to_json(where)).digest()
        with self._lock:
            if digest not in self._masks:
                mask = np.ones(self._size, np.bool_)
                for name, condition in where.items():
                    required, refused = self.catalogue.keys_for(name, condition)
                    for marked in (~self._marking(refused), *map(self._marking, required)):
                        mask &= marked
                self._masks[digest] = mask
            return self._masks[digest]

    def _marking(self, keys: Indices) -> Mask:
        mask = np.zeros(self._size + 1, np.bool_)
        mask[self.positions(keys)] = True
        return mask[:-1]
