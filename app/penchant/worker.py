"""The worker's loop."""

import logging
import time

from penchant import logs
from penchant.artifacts import open_artifacts
from penchant.errors import Unavailable
from penchant.settings import Settings
from penchant.store import jobs
from penchant.store.database import Database
from penchant.training.run import run
from penchant.training.schedule import Schedule

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
OUTAGE_SECONDS = 2


def run_next(settings: Settings, db: Database) -> bool:
    """Runs one job, if there is one to take."""
    lease = db.write(jobs.claim, settings.lease_seconds) if db.peek(jobs.claimable) else None
    if lease:
        run(settings, db, lease)
    return lease is not None


def work(settings: Settings, db: Database) -> None:
    schedule = Schedule(db, open_artifacts(settings))
    while True:
        try:
            if settings.auto_train and not db.peek(jobs.any_open) and schedule.due():
                db.write(jobs.submit_if_idle)
            if not run_next(settings, db):
                time.sleep(POLL_SECONDS)
        except Unavailable as error:
            log.warning("%s", logs.in_full(error))
            time.sleep(OUTAGE_SECONDS)
