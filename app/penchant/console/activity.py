"""What is going on now: training, and the stamps by which an open page learns that it is out of date."""

import hashlib
from typing import NamedTuple

from sqlalchemy import Connection

from penchant import clock, limits
from penchant.schemas.training import Job
from penchant.store import browsing, heartbeats, jobs, state
from penchant.store.database import Database

RECENT_JOBS = 8


class Activity(NamedTuple):
    open: list[Job]  # in the order in which they run
    ended: list[Job]  # the newest first


def read(conn: Connection) -> Activity:
    newest = jobs.newest(conn, limits.QUEUED_JOBS + 1 + RECENT_JOBS)
    return Activity(
        [job for job in reversed(newest) if not job.ended], [job for job in newest if job.ended][:RECENT_JOBS]
    )


def until_trained(db: Database, version: int | None) -> Activity | None:
    """For a page of lists, which follows training only while it has no model to show."""
    return None if version else db.read(read)


def stamps(conn: Connection) -> dict[str, str]:
    """A page follows one of them. Lists follow `model`, so that they hold still while they are being read."""
    now, minute = state.read(conn), clock.now() // (60 * clock.SECOND)
    training = [(job.id, job.status, job.progress) for job in jobs.newest(conn, limits.QUEUED_JOBS + 1)]
    everything = now, state.read_totals(conn), browsing.lists_today(conn), training, heartbeats.has_worker(conn), minute
    return {"model": str(now.active_version), "all": hashlib.blake2s(repr(everything).encode()).hexdigest()[:16]}
