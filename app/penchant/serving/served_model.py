"""One version joined with the catalogue at one revision: item keys, ids and filters as the model's positions."""

import hashlib
import itertools
import math
import threading
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from pydantic_core import to_json

from penchant.errors import Conflict, Invalid
from penchant.schemas.filters import Boost, Where
from penchant.serving.catalogue import Catalogue
from penchant.serving.live_counts import LiveCounts
from penchant.store import feed
from penchant.store.items import StoredItem
from penchant.store.versions import Published
from penchant_models.config import Algorithm
from penchant_models.data import Floats, Indices, Mask
from penchant_models.kernels.trends import TIME
from penchant_models.recommender import Recommender

MASK_CACHE_BYTES = 32 * 2**20
_serials = itertools.count()


class ServedModel:
    def __init__(
        self,
        published: Published | None,
        recommender: Recommender,
        catalogue: Catalogue,
        trained_keys: Indices,
        added: dict[int, StoredItem],
        hidden: set[int],
        live: LiveCounts,
    ) -> None:
        """`trained_keys` holds 0 for a trained item that has been deleted since. Popular items are not `published`."""
        self.serial = next(_serials)
        self.published, self.version = published, published and published.version
        self.recommender = recommender
        self.catalogue = catalogue
        self.live = live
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
    def of(cls, published: Published | None, recommender: Recommender, catalogue: Catalogue) -> Self:
        trends = recommender.ranker.trends.moved(recommender.trained)
        if published and published.fed is None:  # it is older than trends, and must still tell a backfill from news
            trends.clock[TIME] = published.snapshot_at
        live = LiveCounts(trends, (published and published.fed) or feed.START)
        blank = cls(published, recommender, catalogue, np.zeros(recommender.trained, np.int32), {}, set(), live)
        return blank.after((), list(catalogue.by_key.values()))

    def afresh(self, catalogue: Catalogue) -> Self:
        """The same version with this catalogue, and its trends as training left them."""
        return self.of(self.published, self.recommender.with_items({}), catalogue)

    def after(self, touched: Collection[int], changed: Sequence[StoredItem]) -> Self:
        """The next revision: the `touched` keys are gone, unless they are among the `changed` items."""
        trained_keys = np.where(np.isin(self._trained_keys, list(touched)), 0, self._trained_keys)
        added = {key: entry for key, entry in self._added.items() if key not in touched}
        # An item that was created after training is new, even if it has a trained item's id.
        last_key = self.published.last_item_key if self.published else math.inf
        positions = self.recommender.items.find(entry.item for entry in changed)
        for entry, position in zip(changed, positions.tolist(), strict=True):
            if 0 <= position < len(trained_keys) and entry.key <= last_key:
                trained_keys[position] = entry.key
            else:
                added[entry.key] = entry
        recommender = self.recommender
        if added != self._added:
            features = {added[key].item: added[key].features for key in sorted(added)}
            recommender = recommender.with_items(features, reusing_ids=True)
        hidden = self._hidden.difference(touched).union(entry.key for entry in changed if entry.hidden)
        following = type(self)(self.published, recommender, self.catalogue, trained_keys, added, hidden, self.live)
        moves = following.positions(self._keys[:-1])
        moves[: len(trained_keys)] = np.arange(len(trained_keys))
        following.live = self.live.following(moves, following._size)
        return following

    def count(self, cursor: feed.Cursor, actions: NDArray[Any]) -> None:
        """Moves the trends on by rows of the feed. A poor rating does not count."""
        items = self.positions(actions["item_key"])
        counted = (items >= 0) & ~(actions["rating"] < self.recommender.ranker.types.liked)
        self.live.trends.add(items[counted], actions["time"][counted])
        self.live.cursor = cursor

    @cached_property
    def by_age(self) -> Indices:
        """The positions, in the order in which their items were created."""
        return np.argsort(self._keys[:-1], kind="stable").astype(np.int32)

    def using(self, algorithm: Algorithm | None) -> Recommender:
        if algorithm is None:
            return self.recommender
        self.need_ratings("algorithm")
        if self.version is None:
            return self.recommender
        if algorithm not in self.recommender.algorithms:
            raise Invalid(f"algorithm: version {self.version} has only {', '.join(self.recommender.algorithms)}")
        return self.recommender.using(algorithm)

    def need_ratings(self, asked: str) -> None:
        if not self.recommender.models:
            cause = f"version {self.version} was trained on" if self.version else "the service has"
            raise Conflict(f"{asked} needs a rating model, and there is none: {cause} events but no ratings")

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
