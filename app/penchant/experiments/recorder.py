"""Records shown lists in batches, off the requests' path. A killed process loses those of its last second."""

import logging
import secrets
import threading
import time
from collections import deque

from penchant import clock, logs
from penchant.errors import Unavailable
from penchant.experiments.scenarios import Variant
from penchant.store import participants, scenario_days, shown
from penchant.store.database import GAP_SECONDS, Database
from penchant.store.scenario_days import NUMBERS_A_TICK
from penchant.store.shown import Shown
from penchant_models.data import Indices

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.8
MOST_WAITING = 500_000  # lists; in a longer outage the oldest are dropped
MOST_AT_ONCE = 20_000  # in a transaction: more keeps SQLite's other writers waiting longer


class Recorder:
    def __init__(self, db: Database) -> None:
        self._db, self._waiting = db, deque[Shown](maxlen=MOST_WAITING)
        self._unconfirmed: list[Shown] = []  # a batch that is sent again as it was, in case it was stored
        self._own, self._last = secrets.randbelow(NUMBERS_A_TICK), 0
        self._numbering, self._flushing, self._closed = threading.Lock(), threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    def record(self, variant: Variant, user: str | None, item_keys: str) -> str:
        """Gives the list's id."""
        with self._numbering:
            self._last = max(clock.now(), self._last + 1)
            number = self._last * NUMBERS_A_TICK + self._own
            self._waiting.append(
                Shown(user, number, variant.scenario_key, item_keys, variant.experiment_key, variant.arm)
            )
            if self._thread is None:
                self._thread = threading.Thread(target=self._keep_flushing, daemon=True)
                self._thread.start()
        return scenario_days.list_id(variant.scenario_key, number)

    def recent_items(self, variant: Variant, user: str, days: float) -> Indices:
        """By key, of the lists that have been flushed."""
        return self._db.peek(shown.recent_items, user, variant.scenario_key, days)

    def flush(self) -> None:
        """Stores the lists that are waiting now. If the database is away they wait on."""
        with self._flushing:
            left = len(self._waiting)
            while self._unconfirmed or left > 0:
                if not self._unconfirmed:
                    self._unconfirmed = [self._waiting.popleft() for _ in range(min(left, MOST_AT_ONCE))]
                    left -= len(self._unconfirmed)
                lists, self._unconfirmed = self._unconfirmed, []
                try:
                    self._db.write(shown.add, lists)
                except Unavailable:
                    self._unconfirmed = lists
                    raise

    def catch_up(self) -> None:
        """Before a report: it flushes, and counts what participants have done since they were last counted."""
        self.flush()
        while self._db.peek(participants.are_behind):
            if self._db.write(participants.recount) < participants.RECOUNTED_AT_ONCE:
                return
            time.sleep(GAP_SECONDS)

    def close(self) -> None:
        self._closed.set()
        if self._thread:
            self._thread.join()

    def _keep_flushing(self) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(FLUSH_SECONDS)
            try:
                if self._waiting or self._unconfirmed:
                    self.catch_up()
            except Exception as error:
                log.warning("shown lists were not recorded: %s", logs.in_full(error))
