"""Users' histories, fold-ins and last lists, reused for as long as their revisions hold."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache
from sqlalchemy import Connection

from penchant.schemas.events import DISMISS
from penchant.serving.edit_log import EditLog
from penchant.store import histories
from penchant.store.histories import Head, History
from penchant_models.data import Indices
from penchant_models.ranking import Taste

ENTRY_BYTES = 1000  # the Python objects around an entry's arrays


class Person(NamedTuple):
    """One user under one served model. Nothing in it depends on other users' actions."""

    user: str
    taste: Taste
    events: Mapping[str, Indices]  # by type, the positions of the items
    edits: int  # the model's count of them, when this was worked out
    added: Sequence[int]  # the positions of their items that training did not see, whose edits put it out of date

    @property
    def nbytes(self) -> int:
        return self.taste.nbytes + 40 * len(self.added) + sum(items.nbytes + 200 for items in self.events.values())

    def done_with(self, repeats: bool | Sequence[str]) -> list[Indices]:
        """The items that their events keep out of a list."""
        allowed = (self.events if repeats else ()) if isinstance(repeats, bool) else repeats
        return [items for kind, items in self.events.items() if kind == DISMISS or kind not in allowed]


class Rendered(NamedTuple):
    body: bytes
    source: str | None  # the `source` of the list's entries, for the metrics
    item_keys: str  # as a list's record has them
    edits: int  # as in `Person`
    rests_on: Sequence[int]  # the positions whose edits put it out of date, beside those that widen lists

    def holds(self, log: EditLog) -> bool:
        return log.widened <= self.edits and log.spares(self.rests_on, self.edits)


class StampedCache[Value]:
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
    arrays += sum(done.items.nbytes + done.times.nbytes + 300 for done in history.events.values())
    return arrays + contexts + (4 * len(str(history.features)) if history.features else 0)


class UserCache:
    def __init__(self, most_bytes: int) -> None:
        self._histories = StampedCache(most_bytes // 3, _history_bytes)
        self.people: StampedCache[Person] = StampedCache(most_bytes // 3, lambda person: person.nbytes)
        self.lists: StampedCache[Rendered] = StampedCache(
            most_bytes // 3, lambda one: len(one.body) + 40 * len(one.rests_on)
        )

    def histories(self, conn: Connection, heads: Mapping[str, Head]) -> dict[str, History]:
        found = {user: old for user, head in heads.items() if (old := self._histories.get(user, head.revision))}
        if len(found) < len(heads):
            for history in histories.read(conn, {user: head for user, head in heads.items() if user not in found}):
                found[history.user] = self._histories.put(history.user, history.revision, history)
        return found
