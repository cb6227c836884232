"""What training is doing now. Open pages ask for it again every second or two."""

from typing import NamedTuple

from sqlalchemy import Connection

from penchant import limits
from penchant.schemas.training import Job
from penchant.store import jobs, state
from penchant.store.database import Database

RECENT_JOBS = 8


class Activity(NamedTuple):
    open: list[Job]  # in the order in which they run
    ended: list[Job]  # the newest first
    stamp: str  # changes when the rest of the page is out of date


def read(conn: Connection) -> Activity:
    newest = jobs.newest(conn, limits.QUEUED_JOBS + 1 + RECENT_JOBS)
    now, totals = state.read(conn), state.read_totals(conn)
    waiting, ended = [job for job in reversed(newest) if not job.ended], [job for job in newest if job.ended]
    has_data = totals.ratings + totals.events > 0
    stamp = [job.id for job in waiting + ended[:1]], len(waiting), now.active_version, now.pinned, has_data
    return Activity(waiting, ended[:RECENT_JOBS], str(stamp))


def until_trained(db: Database, version: int | None) -> Activity | None:
    """For a page of lists, which follows training only while it has no model to show."""
    return None if version else db.read(read)
