"""Dates files and rows that have no usable time by their first arrival, so that sending them again changes nothing."""

import hashlib
from collections.abc import Mapping, Sequence

from pydantic_core import to_json
from sqlalchemy import Connection, delete, insert, select

from penchant import clock
from penchant.store.tables import arrivals

CLOCK_NOISE = clock.SECOND  # a row dated further ahead is remembered until then, so that a retry is known
_AT_ONCE = 500  # keys in one statement; SQLite limits a statement's parameters


def first(conn: Connection, times: Mapping[bytes, int]) -> dict[bytes, int]:
    """Each key's time as it was first given."""
    keys, known = sorted(times), dict[bytes, int]()
    for start in range(0, len(keys), _AT_ONCE):
        known |= dict(conn.execute(select(arrivals).where(arrivals.c.digest.in_(keys[start : start + _AT_ONCE]))).all())
    if new := [{"digest": key, "arrived_at": times[key]} for key in keys if key not in known]:
        conn.execute(insert(arrivals), new)
    return {**times, **known}


def of(conn: Connection, key: bytes) -> int | None:
    return conn.scalars(select(arrivals.c.arrived_at).where(arrivals.c.digest == key)).first()


def forget(conn: Connection, key: bytes) -> None:
    conn.execute(delete(arrivals).where(arrivals.c.digest == key))


def not_ahead(conn: Connection, times: Sequence[int | None], arrived: int, *key: Sequence[str]) -> Sequence[int | None]:
    """Moves times in the future, such as local times without a zone, back to their first arrival, in their order.

    `key` is the other columns that tell the rows apart.
    """
    if max(filter(None, times), default=0) <= arrived:
        return times
    ahead = {row: time for row, time in enumerate(times) if time and time > arrived}
    moved = {time: arrived - rank for rank, time in enumerate(sorted(set(ahead.values()), reverse=True))}
    dates = [time and moved.get(time, time) for time in times]
    far = ((row, time) for row, time in ahead.items() if time > arrived + CLOCK_NOISE)
    if keys := {row: _row_key(time, *(column[row] for column in key)) for row, time in far}:
        conn.execute(delete(arrivals).where(arrivals.c.digest < clock.now().to_bytes(8)))
        known = first(conn, {digest: moved[ahead[row]] for row, digest in keys.items()})
        for row, digest in keys.items():
            dates[row] = known[digest]
    return dates


def _row_key(time: int, *fields: str) -> bytes:
    """These keys sort by their time, and before those of files, so those that have passed are one range."""
    return time.to_bytes(8) + hashlib.blake2s(to_json(fields), digest_size=12).digest()
