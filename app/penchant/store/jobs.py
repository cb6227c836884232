"""The queue of training jobs. One runs at a time, under a lease that its worker keeps renewing."""

from typing import Any, NamedTuple, get_args

from sqlalchemy import Connection, delete, func, insert, select, update

from penchant import clock, limits
from penchant.errors import Busy, Conflict, NotFound
from penchant.schemas.training import Job, Status, TrainRequest
from penchant.store import state
from penchant.store.sql import Now
from penchant.store.tables import jobs

ATTEMPTS = 3
KEPT = 1000
_OPEN = jobs.c.status.in_(["queued", "running"])
_QUEUED = {"status": "queued", "lease": None, "progress": 0, "stage": None}


class Lease(NamedTuple):
    job: int
    token: int
    request: TrainRequest
    automatic: bool


class LeaseLost(Exception):
    """The job was cancelled, or given to another worker."""


class LastRun(NamedTuple):
    changes: int
    seconds_taken: float
    seconds_ago: float
    succeeded: bool


def submit(conn: Connection, request: TrainRequest, automatic: bool = False) -> Job:
    state.lock(conn)
    if conn.execute(select(func.count()).where(jobs.c.status == "queued")).scalar_one() >= limits.QUEUED_JOBS:
        raise Busy(f"{limits.QUEUED_JOBS} jobs are queued already, which is the limit")
    body = request.model_dump(mode="json", exclude_defaults=True)
    job = insert(jobs).values(
        status="queued", request=body, automatic=automatic, progress=0, attempts=0, created_at=Now()
    )
    row = conn.execute(job.returning(jobs)).one()
    conn.execute(delete(jobs).where(jobs.c.id <= row.id - KEPT, ~_OPEN))
    return Job(**row._mapping)


def submit_if_idle(conn: Connection) -> None:
    state.lock(conn)
    if not any_open(conn):
        submit(conn, TrainRequest(), automatic=True)


def made_automatically(conn: Connection, version: int) -> bool:
    return bool(conn.scalar(select(jobs.c.automatic).where(jobs.c.model_version == version)))


def made_with_defaults(conn: Connection, version: int) -> bool:
    return bool(conn.scalar(select(jobs.c.request).where(jobs.c.model_version == version)) == {})


def get(conn: Connection, job: int) -> Job:
    if row := conn.execute(select(jobs).where(jobs.c.id == job)).first():
        return Job(**row._mapping)
    raise NotFound(f"there is no job {job}")


def newest(conn: Connection, limit: int) -> list[Job]:
    return [Job(**row._mapping) for row in conn.execute(select(jobs).order_by(jobs.c.id.desc()).limit(limit))]


def by_status(conn: Connection) -> dict[str, int]:
    counts = conn.execute(select(jobs.c.status, func.count()).group_by(jobs.c.status)).all()
    return dict.fromkeys(get_args(Status), 0) | dict(counts)


def cancel(conn: Connection, job: int) -> Job:
    conn.execute(update(jobs).where(jobs.c.id == job, _OPEN).values(_ended("cancelled")))
    if (after := get(conn, job)).status != "cancelled":
        raise Conflict(f"job {job} has already {after.status}")
    return after


def any_open(conn: Connection) -> bool:
    return conn.scalar(select(jobs.c.id).where(_OPEN).limit(1)) is not None


def claimable(conn: Connection) -> bool:
    held = select(jobs.c.id).where(jobs.c.status == "running", jobs.c.lease_until >= Now())
    return any_open(conn) and conn.scalar(held) is None


def last_run(conn: Connection) -> LastRun | None:
    run = select(
        jobs.c.changes,
        (jobs.c.finished_at - jobs.c.started_at) / float(clock.SECOND),
        (Now() - jobs.c.finished_at) / float(clock.SECOND),
        jobs.c.status == "succeeded",
    )
    row = conn.execute(run.where(~_OPEN, jobs.c.changes.is_not(None)).order_by(jobs.c.id.desc()).limit(1)).first()
    return LastRun(row[0], float(row[1]), float(row[2]), row[3]) if row else None


def claim(conn: Connection, seconds: float) -> Lease | None:
    """Takes the oldest job, after taking back one whose lease has run out."""
    state.lock(conn)
    expired = update(jobs).where(jobs.c.status == "running", jobs.c.lease_until < Now())
    gave_up = _ended("failed", error=f"its worker stopped answering {ATTEMPTS} times; it may have run out of memory")
    conn.execute(expired.where(jobs.c.attempts >= ATTEMPTS).values(gave_up))
    conn.execute(expired.values(_QUEUED))
    if not claimable(conn):
        return None
    token = state.new_revision()
    oldest = select(func.min(jobs.c.id)).where(jobs.c.status == "queued").scalar_subquery()
    taken = (
        update(jobs)
        .where(jobs.c.id == oldest, jobs.c.status == "queued")
        .values(
            status="running",
            attempts=jobs.c.attempts + 1,
            lease=token,
            lease_until=Now() + int(seconds * clock.SECOND),
            changes=state.read_totals(conn).changes,
            progress=0,
            started_at=Now(),
        )
    )
    row = conn.execute(taken.returning(jobs.c.id, jobs.c.request, jobs.c.automatic)).first()
    return Lease(row.id, token, TrainRequest(**row.request), row.automatic) if row else None


def renew(conn: Connection, lease: Lease, seconds: float, progress: float, stage: str) -> None:
    _as_holder(conn, lease, {"lease_until": Now() + int(seconds * clock.SECOND), "progress": progress, "stage": stage})


def release(conn: Connection, lease: Lease) -> None:
    """Hands the job back on shutdown, which does not count as an attempt."""
    _as_holder(conn, lease, {**_QUEUED, "attempts": jobs.c.attempts - 1})


def retry(conn: Connection, lease: Lease, error: str) -> None:
    """Queues the job again, or fails it if that was its last attempt."""
    if get(conn, lease.job).attempts >= ATTEMPTS:
        fail(conn, lease, error)
    else:
        _as_holder(conn, lease, _QUEUED)


def succeed(conn: Connection, lease: Lease, version: int) -> None:
    _as_holder(conn, lease, _ended("succeeded", model_version=version, progress=1))


def fail(conn: Connection, lease: Lease, error: str) -> None:
    _as_holder(conn, lease, _ended("failed", error=error))


def _ended(status: Status, **values: Any) -> dict[str, Any]:
    return {"status": status, "lease": None, "stage": None, "finished_at": Now(), **values}


def _as_holder(conn: Connection, lease: Lease, values: dict[str, Any]) -> None:
    if not conn.execute(
        update(jobs).where(jobs.c.id == lease.job, jobs.c.lease == lease.token).values(values)
    ).rowcount:
        raise LeaseLost
