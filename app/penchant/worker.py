"""The worker's loop."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from penchant import clock, logs
from penchant.artifacts import open_artifacts
from penchant.errors import Conflict, Unavailable
from penchant.settings import Settings
from penchant.store import events, feed, heartbeats, jobs, participants, shown
from penchant.store.database import GAP_SECONDS, Database
from penchant.training import artifact_store
from penchant.training.run import run
from penchant.training.schedule import Schedule

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
OUTAGE_SECONDS = 2
HEARTBEAT_SECONDS = 5
EXPIRY_SECONDS = 3600  # between passes over old events, the feed and shown lists


def run_next(settings: Settings, db: Database) -> bool:
    """Runs one job, if there is one to take."""
    if not db.peek(jobs.claimable):
        return False
    artifact_store.check(settings, db)  # the servers may have moved since this process began
    if lease := db.write(jobs.claim, settings.lease_seconds):
        run(settings, db, lease)
    return lease is not None


def expire_events(db: Database, days: float) -> None:
    before = clock.now() - int(days * 86_400 * clock.SECOND)
    last_user: int | None = 0
    while last_user is not None:
        last_user = db.write(events.expire, before, last_user)
        time.sleep(GAP_SECONDS)


def work(settings: Settings, db: Database) -> None:
    schedule = Schedule(db, open_artifacts(settings))
    expire_at = 0.0
    while True:
        try:
            if time.monotonic() >= expire_at:
                db.write(feed.expire)
                while db.write(shown.expire):
                    time.sleep(GAP_SECONDS)
                if settings.event_days:
                    expire_events(db, settings.event_days)
                expire_at = time.monotonic() + EXPIRY_SECONDS
            if db.peek(participants.are_behind):
                db.write(participants.recount)
            if settings.auto_train and not db.peek(jobs.any_open) and schedule.due():
                db.write(jobs.submit_if_idle)
            if not run_next(settings, db):
                time.sleep(POLL_SECONDS)
        except (Unavailable, Conflict) as error:
            log.warning("%s", logs.in_full(error))
            time.sleep(OUTAGE_SECONDS)


def show_health(settings: Settings, db: Database, heartbeat: Path | None) -> None:
    """Keeps saying so in the database and touching the file, for as long as this process could take a job."""
    while True:
        with suppress(Unavailable, Conflict):
            artifact_store.check(settings, db)
            if heartbeat:
                heartbeat.touch()
            db.write(heartbeats.beat, settings.lease_seconds)
        time.sleep(min(HEARTBEAT_SECONDS, settings.lease_seconds / 4))
