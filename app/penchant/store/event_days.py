"""How many events of each type are stored for each day. Those from before 1970 count as its first day's."""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from sqlalchemy import BigInteger, ColumnElement, Connection, case, cast, func, literal, select, text

from penchant.store.sql import Prepared
from penchant.store.state import SLOTS
from penchant.store.tables import event_days, events
from penchant_models.data.actions import DAY

DayAndType = tuple[int, int]

_ADD = Prepared(
    text(
        "INSERT INTO event_days VALUES (:day, :kind, :slot, :more)"
        " ON CONFLICT (day, type_key, slot) DO UPDATE SET events = event_days.events + excluded.events"
    )
)
_COUNT = cast(func.sum(event_days.c.events), BigInteger)


def add(conn: Connection, times: Sequence[int], type_keys: Sequence[int]) -> None:
    """It locks rows that other writers may want, so call it late."""
    days = np.array(times, np.int64).clip(0) // DAY
    _change(conn, Counter(zip(days.tolist(), type_keys, strict=True)))


def subtract(conn: Connection, *which: ColumnElement[bool]) -> None:
    """For events that are about to be deleted."""
    day = case((events.c.occurred_at > 0, events.c.occurred_at // literal(DAY, BigInteger)), else_=0)
    doomed = select(day.label("day"), events.c.type_key).where(*which).subquery()
    counts = conn.execute(select(doomed, func.count().label("events")).group_by(*doomed.c))
    _change(conn, {(row.day, row.type_key): -row.events for row in counts})


def by_type(conn: Connection) -> dict[int, int]:
    return dict(conn.execute(select(event_days.c.type_key, _COUNT).group_by(event_days.c.type_key)).all())


def newest_day(conn: Connection) -> int | None:
    days = select(event_days.c.day).group_by(event_days.c.day).having(_COUNT > 0)
    return conn.scalars(days.order_by(event_days.c.day.desc()).limit(1)).first()


def since(conn: Connection, first_day: int) -> dict[DayAndType, int]:
    key = event_days.c["day", "type_key"]
    found = select(*key, _COUNT.label("events")).where(event_days.c.day >= first_day).group_by(*key)
    return {(row.day, row.type_key): row.events for row in conn.execute(found)}


def _change(conn: Connection, counts: Mapping[DayAndType, int]) -> None:
    slot = secrets.randbelow(SLOTS)
    ordered = sorted(counts.items())  # one order for all writers, so that they cannot deadlock
    _ADD.for_each(conn, ({"day": day, "kind": kind, "slot": slot, "more": more} for (day, kind), more in ordered))
