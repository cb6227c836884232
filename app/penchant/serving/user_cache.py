"""Users' histories, fold-ins and last lists, reused for as long as their revisions hold."""

import threading
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from cachetools import LRUCache
from sqlalchemy import Connection

from penchant import metrics
from penchant.serving.served_model import ServedModel
from penchant.store import histories
from penchant.store.histories import Head, History
from penchant_models.ranking import Taste
from penchant_models.recommender import Recommender

Value = TypeVar("Value")

ENTRY_BYTES = 1000  # the Python objects around an entry's arrays


class Rendered(NamedTuple):
    body: bytes
    source: str | None  # the `source` of the list's entries, for the metrics


class StampedCache(Generic[Value]):
    """An LRU cache bounded in bytes. An entry is returned only if it was stored with the same stamp (revisions)."""

    def __init__(self, most_bytes: int, size: Callable[[Value], int]) -> None:
        self._lock = threading.Lock()
        self._entries: LRUCache[Hashable, tuple[object, Value]] = LRUCache(
            most_bytes, lambda entry: ENTRY_BYTES + size(entry[1])
        )

    def get(self, key: Hashable, stamp: object) -> Value | None:
        with self._lock:
            entry = self._entries.get(key)
        return entry[1] if entry and entry[0] == stamp else None

    def put(self, key: Hashable, stamp: object, value: Value) -> Value:
        with self._lock, suppress(ValueError):  # raised for a value larger than the whole cache
            self._entries[key] = stamp, value
        return value


def _history_bytes(history: History) -> int:
    arrays = history.item_keys.nbytes + history.values.nbytes + history.times.nbytes
    contexts = sum(len(text) + 60 for text in history.contexts or ())
    arrays += sum(keys.nbytes + 200 for keys in history.events.values())
    return arrays + contexts + (4 * len(str(history.features)) if history.features else 0)


class UserCache:
    def __init__(self, most_bytes: int) -> None:
        self._histories = StampedCache(most_bytes // 3, _history_bytes)
        self._tastes: StampedCache[Taste] = StampedCache(most_bytes // 3, lambda taste: taste.nbytes)
        self.lists: StampedCache[Rendered] = StampedCache(most_bytes // 3, lambda rendered: len(rendered.body))

    def histories(self, conn: Connection, heads: Mapping[str, Head]) -> dict[str, History]:
        found = {user: old for user, head in heads.items() if (old := self._histories.get(user, head.revision))}
        if len(found) < len(heads):
            for history in histories.read(conn, {user: head for user, head in heads.items() if user not in found}):
                found[history.user] = self._histories.put(history.user, history.revision, history)
        return found

    def taste(self, history: History, served: ServedModel, recommender: Recommender) -> Taste:
        stamp = history.revision, served.serial, recommender.algorithm
        cached = self._tastes.get(history.user, stamp)
        metrics.CACHE["hit" if cached else "miss"].inc()
        if cached:
            return cached
        taste = recommender.taste(histories.as_ratings([history], served.positions))
        return self._tastes.put(history.user, stamp, taste)
