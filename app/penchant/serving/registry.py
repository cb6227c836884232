"""Keeps a process's catalogue and versions in step with the database."""

import logging
import math
import operator
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection

from penchant import logs
from penchant.artifacts.folder import Artifacts, StoreDown
from penchant.errors import Conflict, Unavailable
from penchant.experiments.scenarios import Scenarios
from penchant.serving.catalogue import Catalogue
from penchant.serving.served_model import Building, ServedModel
from penchant.store import feed, histories, items, jobs, scenarios, state, versions
from penchant.store.database import Database
from penchant.store.state import State
from penchant.store.versions import Published
from penchant_models.data import IdMap, Scale
from penchant_models.errors import ArtifactError
from penchant_models.recommender import Recommender

log = logging.getLogger(__name__)

LOADED_VERSIONS = 3  # beside those in scenarios: more avoids reloads, but each must be updated whenever an item changes
IDLE_SECONDS = 60  # after which a version that nobody asks for is dropped, rather than updated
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
        self._loaded: dict[str, ServedModel] = {}
        self.scenarios, self._scenarios_revision = Scenarios(), 0
        self._refused: dict[str, _Refusal] = {}
        self._building: dict[str, Building] = {}  # one at most
        self._popular: ServedModel | None = None
        self._popular_for: object = None
        self._popular_from: object = None
        self._rescan_at = 0.0

    def served(self, now: State, fed: int, version: int | None = None) -> ServedModel:
        """A kept version or the live one, whose trends hold at least the first `fed` actions of the feed."""
        return self._up_to_date(self._kept(now, version) if version else self._live(now), fed)

    def named(self, fed: int) -> dict[int | None, ServedModel]:
        """Those of the versions in scenarios that have been loaded. Call `served` first."""
        loaded = ((version, self._loaded.get(name)) for version, name in self.scenarios.versions.items())
        return {version: self._up_to_date(served, fed) for version, served in loaded if served}

    def _up_to_date(self, served: ServedModel, fed: int) -> ServedModel:
        served.used_at = time.monotonic()
        if served.fed == fed:
            return served
        with self._lock:
            return self._db.read(self._caught_up, served)

    def _caught_up(self, conn: Connection, served: ServedModel) -> ServedModel:
        """The catalogue and the feed come from one snapshot, so that every counted item is known."""
        if state.read(conn).revision != self._revision:
            self._apply(conn)
        name = served.published and served.published.artifact
        served = (self._loaded.get(name) if name else self._popular) or served
        cursor, actions = feed.since(conn, served.cursor)
        if any(map(operator.lt, cursor, served.cursor, strict=True)):  # a backup has been restored
            served = served.afresh(self._catalogue)
            cursor, actions = feed.since(conn, served.cursor)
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
            if (
                self._once_live
                and self._once_live[0].artifact not in self._loaded
                and (earlier := self._meanwhile(now))
            ):
                return earlier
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

    def _meanwhile(self, now: State) -> ServedModel | None:
        """What serves on while an automatic retrain, which nobody waits for, is joined with a large catalogue."""
        live, *earlier = self._once_live
        serving = next((self._loaded[one.artifact] for one in earlier if one.artifact in self._loaded), None)
        if not (serving and self._catalogue.is_large) or now.pinned or live.artifact in self._refused:
            return None
        if live.artifact not in self._building:
            if not self._db.peek(jobs.made_automatically, live.version):
                return None
            self._building = {
                live.artifact: Building(live, partial(self._artifacts.load, live.artifact), self._catalogue)
            }
        return None if self._building[live.artifact].is_done() else serving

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
        touched, self._once_live = state.items_changed(conn, self._revision), versions.once_live(conn)
        if (revision := scenarios.revision(conn)) != self._scenarios_revision:
            self.scenarios = Scenarios(scenarios.in_force(conn), scenarios.named_versions(conn))
            self._scenarios_revision = revision
        catalogue = Catalogue() if touched is None else self._catalogue
        catalogue.apply(items.pages(conn, touched), touched or ())
        catalogue.names = items.known_names(conn)
        if touched is None:
            self._building = {}
        for building in self._building.values():
            building.touched.update(touched or ())
        last_used = max((served.used_at for served in self._loaded.values()), default=0)
        for name, served in list(self._loaded.items()):
            if served.used_at < last_used - IDLE_SECONDS and served.version not in self.scenarios.versions:
                del self._loaded[name]
            elif touched is None:
                self._loaded[name] = served.afresh(catalogue)
            elif touched:
                self._loaded[name] = served.after(touched)
        self._popular = self._popular.after(touched) if self._popular and touched is not None else None
        self._catalogue, self._revision = catalogue, state.read(conn).revision

    def _served(self, now: State, published: Published, load: Callable[[str], Recommender]) -> ServedModel:
        if published.artifact not in self._loaded:
            building = self._building.pop(published.artifact, None)
            served = (building and building.result()) or ServedModel(
                published, load(published.artifact), self._catalogue
            )
            self._artifacts.drop_copies(now.instance, self._db.peek(versions.artifacts))
            self._loaded[published.artifact] = served
            others = [name for name, one in self._loaded.items() if one.version not in self.scenarios.versions]
            for name in sorted(others, key=lambda name: self._loaded[name].used_at)[:-LOADED_VERSIONS]:
                del self._loaded[name]
            self._popular = None
            log.info("loaded version %d", published.version)
        elif (served := self._loaded[published.artifact].newest()) is not self._loaded[published.artifact]:
            self._loaded[published.artifact] = served
        return served

    def _before_any_model(self, now: State) -> ServedModel:
        scale = Scale(now.rating_min, now.rating_max)
        stamp = self._db.peek(state.read_totals).changes, scale
        started = time.monotonic()
        if self._popular is None or (stamp != self._popular_for and started >= self._rescan_at):
            known = self._catalogue.by_key
            rated = {key: (count, mean) for key, count, mean in self._db.peek(histories.item_means)}
            used = self._db.peek(histories.item_users)
            keys = sorted((rated.keys() | used.keys()) & known.keys())
            counted: list[tuple[Any, ...]] = [
                (known[key].item, *rated.get(key, (0, 0)), used.get(key, 0)) for key in keys
            ]
            if self._popular is None or (counted, scale) != self._popular_from:  # an edit of an item changes neither
                ids, counts, means, users = ([row[at] for row in counted] for at in range(4))
                recommender = Recommender.from_counts(IdMap(ids), counts, means, scale, users)
                self._popular = ServedModel(None, recommender, self._catalogue)
            self._popular_for, self._popular_from = stamp, (counted, scale)
            taken = time.monotonic() - started
            self._rescan_at = started + (taken / SCAN_SHARE if taken > QUICK_SCAN_SECONDS else 0)
        self._popular = self._popular.newest()
        return self._popular
