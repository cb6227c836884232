"""Dates files and rows that have no usable time by their first arrival, so that sending them again changes nothing."""

import hashlib
from collections.abc import Mapping

from pydantic_core import to_json
from sqlalchemy import Connection, delete, insert, select

from penchant import clock
from penchant.store.tables import arrivals

_AT_ONCE = 500  # keys in one statement; SQLite limits a statement's parameters


def first(conn: Connection, times: Mapping[bytes, int]) -> dict[bytes, int]:
    """Each key's time as it was first given."""
    keys, known = sorted(times), dict[bytes, int]()
    for start in range(0, len(keys), _AT_ONCE):
        known |= dict(conn.execute(select(arrivals).where(arrivals.c.digest.in_(keys[start : start + _AT_ONCE]))).all())
    if new := [{"digest": key, "arrived_at": times[key]} for key in keys if key not in known]:
        conn.execute(insert(arrivals), new)
    return {**times, **known}


def forget(conn: Connection, key: bytes) -> None:
    conn.execute(delete(arrivals).where(arrivals.c.digest == key))


def row_key(time: int, *fields: str) -> bytes:
    """For a row that is dated in the future. These keys sort by that time, and before those of files."""
    return time.to_bytes(8) + hashlib.blake2s(to_json(fields), digest_size=12).digest()


def forget_past_rows(conn: Connection) -> None:
    conn.execute(delete(arrivals).where(arrivals.c.digest < clock.now().to_bytes(8)))
