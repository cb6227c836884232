"""Dates rows without a usable time by their first arrival, so that sending them again changes nothing."""

from sqlalchemy import Connection, delete, insert, select

from penchant.store.tables import arrivals


def first(conn: Connection, digest: bytes, now: int) -> int:
    """When the content with this digest first arrived, which is `now` if it is new."""
    known: int | None = conn.scalar(select(arrivals.c.arrived_at).where(arrivals.c.digest == digest))
    if known is None:
        conn.execute(insert(arrivals).values(digest=digest, arrived_at=now))
    return now if known is None else known


def forget(conn: Connection, digest: bytes) -> None:
    conn.execute(delete(arrivals).where(arrivals.c.digest == digest))
