"""Decides when to retrain without being asked."""

import math
import time

from penchant.store import jobs, state, versions
from penchant.store.artifacts import Artifacts
from penchant.store.database import Database
from penchant.training.run import usable

ENOUGH_CHANGE = 0.05  # as a share of the ratings
ENOUGH_SECONDS = 600
QUIET_SECONDS = 1  # a burst of writes is left to end first,
PATIENCE_SECONDS = 60  # but not for longer than this, or a few seconds for the first model
FIRST_PATIENCE_SECONDS = 5
VERIFY_SECONDS = 60


class Schedule:
    def __init__(self, db: Database, artifacts: Artifacts) -> None:
        self._db, self._artifacts = db, artifacts
        self._changes, self._changed_at = 0, 0.0
        self._due_since = math.inf
        self._verified: tuple[versions.Published | None, float] = None, 0.0
        self._broken = False

    def due(self) -> bool:
        totals, last, now = self._db.peek(state.read_totals), self._db.peek(jobs.last_run), time.monotonic()
        if totals.changes != self._changes:
            self._changes, self._changed_at = totals.changes, now
        if not (totals.ratings and (last is None or self._worth_it(totals, last))):
            self._due_since = math.inf
            return False
        self._due_since = min(self._due_since, now)
        patience = PATIENCE_SECONDS if last else FIRST_PATIENCE_SECONDS
        return now >= min(self._changed_at + QUIET_SECONDS, self._due_since + patience)

    def _worth_it(self, totals: state.Totals, last: jobs.LastRun) -> bool:
        if last.seconds_ago < last.seconds_taken:  # training takes at most half of the time
            return False
        changes = abs(totals.changes - last.changes)
        if changes >= ENOUGH_CHANGE * totals.ratings:
            return True
        if last.seconds_ago >= ENOUGH_SECONDS and (changes or not last.succeeded):
            return True
        return self._live_is_broken() and last.succeeded

    def _live_is_broken(self) -> bool:
        live = next(iter(self._db.read(versions.once_live)), None)
        if live != self._verified[0] or time.monotonic() > self._verified[1] + VERIFY_SECONDS:
            self._verified = live, time.monotonic()
            self._broken = live is not None and usable(self._artifacts, live) is None
        return self._broken
