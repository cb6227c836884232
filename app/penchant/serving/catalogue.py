"""The items in memory, with an index for each feature that a filter has used."""

import threading
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from penchant.errors import Invalid
from penchant.schemas.filters import Condition
from penchant.serving.feature_index import FeatureIndex, Matches
from penchant.store.items import StoredItem
from penchant_models.retrieval.documents import Document, documents

LARGE = 10_000  # items: work that passes over more of them must hold up no other request
INDEXED_AT_ONCE = 1000  # items, for which the building of an index holds up edits and other filters


class CatalogueItem(NamedTuple):
    key: int
    item: str
    title: str | None
    features: dict[str, Any]
    hidden: bool
    created_at: int
    document: Document


class Catalogue:
    """Changed in place, one change at a time. A reader may see items newer than its request, never older."""

    def __init__(self) -> None:
        self.by_key: dict[int, CatalogueItem] = {}
        self.names: set[str] = set()  # of every feature that an item has ever had
        self._indexes: dict[str, FeatureIndex] = {}
        self._complete: set[str] = set()
        self._lock, self._indexing = threading.Lock(), threading.Lock()

    def apply(self, pages: Iterable[Sequence[StoredItem]], touched: Collection[int] = ()) -> None:
        """Those of the `touched` keys that are not in the pages are gone."""
        gone = set(touched)
        for page in pages:
            read = documents([row.features for row in page], [row.described() for row in page])
            with self._lock:
                for row, document in zip(page, read, strict=True):
                    self._put(
                        CatalogueItem(
                            row.key, row.item, row.title, row.features, row.hidden, row.created_at or 0, document
                        )
                    )
                    gone.discard(row.key)
        with self._lock:
            for key in gone & self.by_key.keys():
                self._unindex(key)
                del self.by_key[key]

    @property
    def is_large(self) -> bool:
        return len(self.by_key) > LARGE

    def is_indexed(self, names: Iterable[str]) -> bool:
        return self._complete.issuperset(names)

    def check_names(self, option: str, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.names:
                raise Invalid(f"{option}: no item has ever had a feature named {name!r}")

    def matches(self, name: str, condition: Condition, now: float = 0) -> Matches:
        self.check_names("where", [name])
        if name not in self._complete:
            with self._indexing:
                self._index(name)
        with self._lock:
            self._indexes[name].check_bounds(condition)
            return self._indexes[name].matches(condition, now)

    def _index(self, name: str) -> None:
        """A part at a time. Edits in between reach the index too, and adding an item twice does no harm."""
        with self._lock:
            index, keys = (
                self._indexes.setdefault(name, FeatureIndex(name)),
                [] if name in self._complete else list(self.by_key),
            )
        for start in range(0, len(keys), INDEXED_AT_ONCE):
            with self._lock:
                for entry in map(self.by_key.get, keys[start : start + INDEXED_AT_ONCE]):
                    if entry and name in entry.features:
                        index.add(entry.key, entry.features[name])
        self._complete.add(name)

    def _put(self, entry: CatalogueItem) -> None:
        if entry.key in self.by_key:
            self._unindex(entry.key)
        self.by_key[entry.key] = entry
        for name in self._indexes.keys() & entry.features.keys():
            self._indexes[name].add(entry.key, entry.features[name])

    def _unindex(self, key: int) -> None:
        features = self.by_key[key].features
        for name in self._indexes.keys() & features.keys():
            self._indexes[name].discard(key, features[name])
