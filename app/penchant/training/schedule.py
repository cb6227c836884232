"""Decides when to retrain without being asked."""

import math
import time

from penchant.artifacts.folder import Artifacts
from penchant.store import events, jobs, state, versions
from penchant.store.database import Database
from penchant.training.reuse import ENOUGH_CHANGE
from penchant.training.run import usable

ENOUGH_SECONDS = 600  # after which any change makes a retrain due: less keeps the model fresher, and the worker busier
# Events come in a stream, and count in lists at once. Until they have doubled, retrains for them are this far apart.
EVENT_SECONDS = 300
QUIET_SECONDS = 1  # a retrain that is due waits for this long a pause in the writes, so as not to start in mid-import
PATIENCE_SECONDS, FIRST_PATIENCE_SECONDS = 60, 5  # the longest wait for that pause; the second is for the first model
VERIFY_SECONDS = 60  # between checks of the live artifact, each of which reads all of it


class Schedule:
    def __init__(self, db: Database, artifacts: Artifacts) -> None:
        self._db, self._artifacts = db, artifacts
        self._changes, self._changed_at = 0, 0.0
        self._due_since = math.inf
        self._verified: tuple[versions.Published | None, float] = None, 0.0
        self._broken_since: float | None = None

    def due(self) -> bool:
        totals, last, now = self._db.peek(state.read_totals), self._db.peek(jobs.last_run), time.monotonic()
        if totals.changes != self._changes:
            self._changes, self._changed_at = totals.changes, now
        learnable = totals.ratings or (totals.events and len(self._db.peek(events.types)) > 1)  # not just dismissals
        if not (learnable and (last is None or self._worth_it(totals, last))):
            self._due_since = math.inf
            return False
        self._due_since = min(self._due_since, now)
        patience = PATIENCE_SECONDS if last else FIRST_PATIENCE_SECONDS
        return now >= min(self._changed_at + QUIET_SECONDS, self._due_since + patience)

    def _worth_it(self, totals: state.Totals, last: jobs.LastRun) -> bool:
        if last.seconds_ago < last.seconds_taken:  # training takes at most half of the time
            return False
        stale = self._db.read(versions.passed_over) if last.succeeded else None
        changes = abs(totals.changes - (stale or last).changes)
        rushed = totals.events > totals.ratings and last.seconds_ago < EVENT_SECONDS
        if changes >= (0.5 if rushed else ENOUGH_CHANGE) * (totals.ratings + totals.events):
            return True
        if last.seconds_ago >= ENOUGH_SECONDS and (changes or not last.succeeded):
            return True
        # One try for each breakage: if the gate refused the new version, it would refuse the next one too.
        broken_since = self._live_broken_since()
        return broken_since is not None and time.monotonic() - last.seconds_ago < broken_since

    def _live_broken_since(self) -> float | None:
        live, now = next(iter(self._db.read(versions.once_live)), None), time.monotonic()
        if live != self._verified[0]:
            self._broken_since = None
        elif now < self._verified[1] + VERIFY_SECONDS:
            return self._broken_since
        self._verified = live, now
        self._broken_since = (self._broken_since or now) if live and not usable(self._artifacts, live) else None
        return self._broken_since
