"""Users' histories and fold-ins, reused for as long as their revisions hold."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cachetools import LRUCache
from sqlalchemy import Connection

from penchant import metrics
from penchant.serving.edition import Edition
from penchant.store import histories
from penchant.store.histories import Head, History
from penchant_models.lists import Taste
from penchant_models.recommender import Recommender

ENTRY_BYTES = 1500  # the Python objects around an entry's arrays


def _history_bytes(history: History) -> int:
    contexts = sum(len(text) + 60 for text in history.contexts or ())
    return ENTRY_BYTES + history.rows.nbytes + contexts + (4 * len(str(history.features)) if history.features else 0)


class Profiles:
    def __init__(self, most_bytes: int) -> None:
        self._lock = threading.Lock()
        self._histories: LRUCache[str, History] = LRUCache(most_bytes // 2, _history_bytes)
        self._tastes: LRUCache[str, tuple[object, Taste]] = LRUCache(
            most_bytes // 2, lambda entry: ENTRY_BYTES + entry[1].nbytes
        )

    def histories(self, conn: Connection, heads: Mapping[str, Head]) -> dict[str, History]:
        with self._lock:
            cached = [self._histories.get(user) for user in heads]
        found = {old.user: old for old in cached if old and old.revision == heads[old.user].revision}
        if len(found) < len(heads):
            for history in histories.read(conn, heads.keys() - found.keys()):
                found[history.user] = history
                self._keep(self._histories, history.user, history)
        return found

    def taste(self, history: History, edition: Edition, recommender: Recommender) -> Taste:
        stamp = history.revision, edition.serial, recommender.algorithm
        with self._lock:
            cached = self._tastes.get(history.user)
        if cached and cached[0] == stamp:
            metrics.CACHE["hit"].inc()
            return cached[1]
        metrics.CACHE["miss"].inc()
        taste = recommender.taste(histories.as_ratings([history], edition.positions))
        self._keep(self._tastes, history.user, (stamp, taste))
        return taste

    def _keep(self, cache: LRUCache[str, Any], user: str, value: object) -> None:
        with self._lock, suppress(ValueError):  # raised for a value larger than the whole cache
            cache[user] = value
