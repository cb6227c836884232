"""One version joined with the catalogue: item keys, ids and filters as the model's positions.

It has spare positions, and follows edits in place while other threads read it. So an edit costs only its own items.
"""

import functools
import itertools
import math
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from penchant.errors import Conflict, Invalid
from penchant.schemas.filters import Where
from penchant.serving.catalogue import Catalogue, CatalogueItem
from penchant.serving.edit_log import EditLog
from penchant.serving.filters import Filters
from penchant.store import feed
from penchant.store.versions import Published
from penchant_models.config import Algorithm
from penchant_models.data import Indices, Mask
from penchant_models.kernels.trends import TIME
from penchant_models.recommender import Recommender
from penchant_models.retrieval.content import SAME_AGE
from penchant_models.retrieval.documents import Document, Documents

# The room for new and rewritten items. More takes more memory, and the model is built afresh less often.
SPARE_SHARE, LEAST_SPARE = 0.25, 256
_serials = itertools.count()


class _Edit(NamedTuple):
    entries: list[CatalogueItem]
    positions: Indices
    created: list[CatalogueItem]  # which take the next free positions
    rewritten: Mask  # marks the entries whose documents have changed
    documents: Documents  # of those


class ServedModel:
    def __init__(
        self,
        published: Published | None,
        trained: Recommender,
        catalogue: Catalogue,
        entries: list[CatalogueItem] | None = None,
    ) -> None:
        """Popular items are not `published`. The `entries` are by default the catalogue's."""
        self.serial, self.edits = next(_serials), EditLog()
        self.published, self.version = published, published and published.version
        self.catalogue, self._trained, self.recommender = catalogue, trained, trained
        # By key. The last entry stays −1, and stands for every key that is newer.
        self._positions = np.full(1, -1, np.int32)
        self._entries: list[CatalogueItem | None] = [None] * trained.trained
        edit = self._planned(list(catalogue.by_key.values()) if entries is None else entries)
        self._spare = max(int(SPARE_SHARE * len(edit.entries)), LEAST_SPARE)
        self.recommender = trained.with_room(len(edit.created) + self._spare, edit.documents, self._spare)
        size = self.recommender.ranker.size
        self._entries += [None] * (size - trained.trained)
        self.keys = np.zeros(size + 1, np.int32)  # by position; 0 for a free one, a deleted item's, and −1
        self._visible = np.zeros(size, np.bool_)
        self.filters = Filters(catalogue, self._entries, self.positions, self.edits)
        self.trends, self.cursor = trained.ranker.trends.moved(size), (published and published.fed) or feed.START
        if published and published.fed is None:  # it is older than trends, and must still tell a backfill from news
            self.trends.clock[TIME] = published.snapshot_at
        self._make(edit)
        self._room = self.recommender.ranker.content.room()
        self._successor: Building | None = None
        self.used_at = time.monotonic()

    @property
    def fed(self) -> int:
        return sum(self.cursor)

    def afresh(self, catalogue: Catalogue) -> Self:
        """The same version with this catalogue, and its trends as training left them."""
        return type(self)(self.published, self._trained, catalogue)

    def after(self, touched: Collection[int]) -> ServedModel:
        """This model or one with more room, once it has followed the catalogue's changes to these keys.

        When half the room is used, or the content has outgrown its sample, the next one is built. For a large catalogue
        that is done in a thread of its own.
        """
        followed, content = self.follow(touched), self.recommender.ranker.content
        if self._successor:
            self._successor.touched.update(touched)
        free = self.recommender.ranker.size - len(self.recommender.items)
        is_worn = 2 * free < self._spare or 2 * content.room() < self._room or content.is_outgrown()
        if not followed or (is_worn and not self.catalogue.is_large):
            return self._succeeded()
        if is_worn and not self._successor:
            self._successor = Building(self.published, lambda: self._trained, self.catalogue)
        return self

    def newest(self) -> ServedModel:
        """This model, or the next one if that is ready."""
        return self._succeeded() if self._successor and self._successor.is_done() else self

    def count(self, cursor: feed.Cursor, actions: NDArray[Any]) -> None:
        """Moves the trends on by rows of the feed. A poor rating does not count."""
        items = self.positions(actions["item_key"])
        counted = (items >= 0) & ~(actions["rating"] < self.recommender.ranker.types.liked)
        self.trends.add(items[counted], actions["time"][counted])
        self.cursor = cursor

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
        positions[self.keys[positions] == 0] = -1
        return positions

    def entries(self, positions: Indices) -> list[CatalogueItem | None]:
        return [self._entries[at] if at >= 0 else None for at in positions.tolist()]

    def titles(self, positions: Indices) -> list[str | None]:
        return [entry and entry.title for entry in self.entries(positions)]

    def is_visible(self, positions: Indices) -> Mask:
        return np.asarray((positions >= 0) & self._visible[positions])

    def allowed(self, wheres: Iterable[Where]) -> Mask:
        """The items that a list may hold."""
        return functools.reduce(np.logical_and, map(self.filters.matching, wheres), self._visible)

    def follow(self, touched: Collection[int]) -> bool:
        """Takes in the catalogue's changes to these keys. False, with nothing changed, if there is no room."""
        known, ranker = self.catalogue.by_key, self.recommender.ranker
        edit = self._planned([known[key] for key in touched if key in known])
        if len(self.recommender.items) + len(edit.created) > ranker.size or not ranker.content.takes(edit.documents):
            return False
        gone = self.positions(np.array([key for key in touched if key not in known], np.int32))
        for position in gone[gone >= 0].tolist():
            self._visible[position], self._positions[self.keys[position]] = False, -1
            self.keys[position], self._entries[position] = 0, None
        was_visible = self._visible[edit.positions]
        self._make(edit)
        widens = (self._visible[edit.positions] > was_visible).any() or self._may_rise(edit)
        self.edits.record([*gone[gone >= 0].tolist(), *edit.positions.tolist()], bool(widens))
        return True

    def _may_rise(self, edit: _Edit) -> bool:
        """Whether new content may bring one of the items into a list that known items are enough to fill."""
        positions, content = edit.positions[edit.rewritten], self.recommender.ranker.content
        is_picked = (positions < self.recommender.trained) | (self.trends.first[positions] != 0)
        return bool((content.is_new(positions) & (is_picked | content.is_offered(positions))).any())

    def _planned(self, entries: list[CatalogueItem]) -> _Edit:
        entries = sorted(entries)
        keys = np.array([entry.key for entry in entries], np.int32)
        positions, learned = self.positions(keys), self._trained.items.find(entry.item for entry in entries)
        # An item that was created after training is new, even if it has a trained item's id.
        is_trained = (learned >= 0) & (keys <= (self.published.last_item_key if self.published else math.inf))
        positions[is_trained] = learned[is_trained]
        new = np.flatnonzero(positions < 0)
        positions[new] = len(self.recommender.items) + np.arange(len(new))
        rewritten = [
            entry.document != self._document(at) for entry, at in zip(entries, positions.tolist(), strict=True)
        ]
        documents = Documents.of([entry.document for entry in itertools.compress(entries, rewritten)])
        return _Edit(entries, positions, [entries[at] for at in new.tolist()], np.array(rewritten, np.bool_), documents)

    def _document(self, position: int) -> Document:
        if position < len(self._entries) and (entry := self._entries[position]):
            return entry.document
        return self._trained.ranker.documents[position] if position < self._trained.trained else Document()

    def _make(self, edit: _Edit) -> None:
        """An item can be found and listed only once all else is in place."""
        recommender, keys = self.recommender, np.array([entry.key for entry in edit.entries], np.int32)
        if edit.created:
            new, times = np.array([(entry.key, entry.created_at) for entry in edit.created]).T
            # What came after the version's newest item is newer than all before it, however soon it came.
            times += 2 * SAME_AGE * (new > (self.published.last_item_key if self.published else 0))
            recommender.add([entry.item for entry in edit.created], new.astype(np.int32), times)
        recommender.ranker.content.put(edit.positions[edit.rewritten], edit.documents)
        refeatured = {}
        for entry, position in zip(edit.entries, edit.positions.tolist(), strict=True):
            before, self._entries[position] = self._entries[position], entry
            if position >= recommender.trained and (
                not before or repr(entry.features) != repr(before.features)
            ):  # True == 1
                refeatured[position] = entry.features
        recommender.put_features(np.array(list(refeatured), np.int32), list(refeatured.values()))
        if (needed := int(keys.max(initial=0)) + 2 - len(self._positions)) > 0:
            self._positions = np.pad(self._positions, (0, needed + self._spare), constant_values=-1)
        self.keys[edit.positions], self._positions[keys] = keys, edit.positions
        self._visible[edit.positions] = [not entry.hidden for entry in edit.entries]

    def _succeeded(self) -> ServedModel:
        return ((self._successor and self._successor.result()) or self.afresh(self.catalogue))._with_trends_of(self)

    def _with_trends_of(self, earlier: ServedModel) -> Self:
        moves = self.positions(earlier.keys[:-1])
        moves[: self._trained.trained] = np.arange(self._trained.trained)
        self.trends, self.cursor = earlier.trends.moved(len(self._visible), moves), earlier.cursor
        return self


class Building:
    """A model that a thread builds from the catalogue as it is now, while another one serves."""

    def __init__(self, published: Published | None, load: Callable[[], Recommender], catalogue: Catalogue) -> None:
        self.touched: set[int] = set()  # the keys that have changed since
        pool, entries = ThreadPoolExecutor(1), list(catalogue.by_key.values())
        self._future = pool.submit(lambda: ServedModel(published, load(), catalogue, entries))
        pool.shutdown(wait=False)

    def is_done(self) -> bool:
        return self._future.done()

    def result(self) -> ServedModel | None:
        """It waits for the thread. None if that failed, or if the model has no room for the changes since."""
        if self._future.exception() or not self._future.result().follow(self.touched):
            return None
        return self._future.result()
