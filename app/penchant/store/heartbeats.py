"""What workers note as they run: that they are alive, and hour by hour how much has arrived."""

from sqlalchemy import Connection, delete, exists, select

from penchant import clock
from penchant.store import state
from penchant.store.sql import Now, upsert
from penchant.store.tables import heartbeats, jobs

HOUR = 3600 * clock.SECOND
KEPT_HOURS = 28 * 24


def beat(conn: Connection, seconds: float) -> None:
    """Promises another within that time."""
    hour = clock.now() // HOUR
    latest = {"alive_until": Now() + int(seconds * clock.SECOND), "fed": state.read_totals(conn).fed}
    conn.execute(
        upsert(conn, heartbeats).values(hour=hour, **latest).on_conflict_do_update(index_elements=["hour"], set_=latest)
    )
    conn.execute(delete(heartbeats).where(heartbeats.c.hour < hour - KEPT_HOURS))


def has_worker(conn: Connection) -> bool:
    """`penchant train` counts as one, for as long as it holds a job."""
    is_training = exists().where(jobs.c.status == "running", jobs.c.lease_until >= Now())
    return bool(conn.scalar(select(exists().where(heartbeats.c.alive_until >= Now()) | is_training)))


def by_hour(conn: Connection) -> dict[int, int]:
    """How many actions had come by the end of each hour, the oldest first, and by now."""
    noted: dict[int, int] = dict(conn.execute(select(*heartbeats.c["hour", "fed"]).order_by(heartbeats.c.hour)).all())
    return noted | {clock.now() // HOUR: state.read_totals(conn).fed}
