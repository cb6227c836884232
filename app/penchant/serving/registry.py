"""Keeps a process's catalogue and versions in step with the database."""

import logging
import math
import operator
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, Self

from cachetools import LRUCache
from sqlalchemy import Connection

from penchant import logs
from penchant.artifacts.folder import Artifacts, StoreDown
from penchant.errors import Conflict, Unavailable
from penchant.serving.catalogue import Catalogue
from penchant.serving.served_model import ServedModel
from penchant.store import feed, histories, items, state, versions
from penchant.store.database import Database
from penchant.store.state import State
from penchant.store.versions import Published
from penchant_models.data import IdMap, Scale
from penchant_models.errors import ArtifactError
from penchant_models.recommender import Recommender

log = logging.getLogger(__name__)

LOADED_VERSIONS = 3  # kept in memory: more avoids reloads, but each must be updated whenever an item changes
RETRY_SECONDS = 5
# Before the first model, popularity comes from a scan of all the data. A slow scan is repeated less often.
QUICK_SCAN_SECONDS = 0.05
SCAN_SHARE = 0.05


class _Refusal(NamedTuple):
    passing: bool  # the store was down, and the artifact may be sound
    retry_at: float

    @classmethod
    def of(cls, error: Exception) -> Self:
        return cls(isinstance(error, StoreDown), time.monotonic() + RETRY_SECONDS)


class ModelRegistry:
    def __init__(self, db: Database, artifacts: Artifacts) -> None:
        self._db, self._artifacts = db, artifacts
        self._lock = threading.Lock()
        self._revision: int | None = None
        self._catalogue = Catalogue()
        self._once_live: list[Published] = []
        self._loaded: LRUCache[str, ServedModel] = LRUCache(LOADED_VERSIONS)
        self._refused: dict[str, _Refusal] = {}
        self._popular: ServedModel | None = None
        self._popular_for: object = None
        self._rescan_at = 0.0

    def served(self, now: State, fed: int, version: int | None = None) -> ServedModel:
        """A kept version or the live one, whose trends hold at least the first `fed` actions of the feed."""
        served = self._kept(now, version) if version else self._live(now)
        if served.live.fed == fed:
            return served
        with self._lock:
            return self._db.read(self._caught_up, served)

    def _caught_up(self, conn: Connection, served: ServedModel) -> ServedModel:
        """The catalogue and the feed come from one snapshot, so that every counted item is known."""
        if state.read(conn).revision != self._revision:
            self._apply(conn)
        name = served.published and served.published.artifact
        served = (self._loaded.get(name) if name else self._popular) or served
        cursor, actions = feed.since(conn, served.live.cursor)
        if any(map(operator.lt, cursor, served.live.cursor, strict=True)):  # a backup has been restored
            served = served.afresh(self._catalogue)
            cursor, actions = feed.since(conn, served.live.cursor)
            if name:
                self._loaded[name] = served
            else:
                self._popular = served
        served.count(cursor, actions)
        return served

    def _live(self, now: State) -> ServedModel:
        """Failing the live version the last good one, and failing that popular items."""
        with self._lock:
            self._follow(now)
            for published in self._once_live:
                if published.artifact in self._refused:
                    self._retry(published.artifact)
                    continue
                try:
                    return self._served(now, published, self._artifacts.load)
                except (ArtifactError, StoreDown) as error:
                    cause = logs.in_full(error)
                    log.error("version %d is refused, and the last good one serves: %s", published.version, cause)
                    self._refused[published.artifact] = _Refusal.of(error)
            if any(self._refused[published.artifact].passing for published in self._once_live):
                raise Unavailable("the artifact store is unavailable, and this process has no model yet")
            return self._before_any_model(now)

    def _kept(self, now: State, version: int) -> ServedModel:
        published = self._db.peek(versions.locate, version)
        try:  # outside the lock, so that fetching it holds up no other request
            fetched = None if published.artifact in self._loaded else self._artifacts.load(published.artifact)
            with self._lock:
                self._follow(now)
                return self._served(now, published, lambda name: fetched or self._artifacts.load(name))
        except ArtifactError as error:
            raise Conflict(f"version {version} cannot be served: {error}") from error

    def _retry(self, name: str) -> None:
        """In a thread of its own, because a store that is down may keep it waiting."""

        def attempt() -> None:
            try:
                self._artifacts.load(name)
            except (ArtifactError, StoreDown) as error:
                self._refused[name] = _Refusal.of(error)
            else:
                with self._lock:
                    del self._refused[name]

        if time.monotonic() >= self._refused[name].retry_at:
            self._refused[name] = self._refused[name]._replace(retry_at=math.inf)
            threading.Thread(target=attempt, daemon=True).start()

    def _follow(self, now: State) -> None:
        if now.revision != self._revision:
            self._db.read(self._apply)

    def _apply(self, conn: Connection) -> None:
        changes, self._once_live = items.changes_since(conn, self._revision), versions.once_live(conn)
        if changes.touched is None:
            self._catalogue, self._popular = Catalogue(), None
        self._catalogue.apply(changes)
        for name, served in list(self._loaded.items()):
            if changes.touched is None:
                self._loaded[name] = served.afresh(self._catalogue)
            elif changes.touched:
                self._loaded[name] = served.after(changes.touched, changes.items)
        if self._popular and changes.touched:
            self._popular = self._popular.after(changes.touched, changes.items)
        self._revision = changes.revision

    def _served(self, now: State, published: Published, load: Callable[[str], Recommender]) -> ServedModel:
        if published.artifact not in self._loaded:
            recommender = load(published.artifact)
            self._artifacts.drop_copies(now.instance, self._db.peek(versions.artifacts))
            self._loaded[published.artifact] = ServedModel.of(published, recommender, self._catalogue)
            self._popular = None
            log.info("loaded version %d", published.version)
        return self._loaded[published.artifact]

    def _before_any_model(self, now: State) -> ServedModel:
        scale = Scale(now.rating_min, now.rating_max)
        stamp = self._db.peek(state.read_totals).changes, scale
        started = time.monotonic()
        if self._popular is None or (stamp != self._popular_for and started >= self._rescan_at):
            known = self._catalogue.by_key
            rated = {key: (count, mean) for key, count, mean in self._db.peek(histories.item_means)}
            used = self._db.peek(histories.item_users)
            keys = sorted((rated.keys() | used.keys()) & known.keys())
            counts, means = ([rated.get(key, (0, 0))[at] for key in keys] for at in range(2))
            ids = IdMap(known[key].item for key in keys)
            recommender = Recommender.from_counts(ids, counts, means, scale, [used.get(key, 0) for key in keys])
            self._popular = ServedModel.of(None, recommender, self._catalogue)
            self._popular_for = stamp
            taken = time.monotonic() - started
            self._rescan_at = started + (taken / SCAN_SHARE if taken > QUICK_SCAN_SECONDS else 0)
        return self._popular
