"""The records of the lists that scenarios have shown."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, tuple_, update

from penchant import clock, limits
from penchant.schemas.events import ShownList
from penchant.store import deletions, participants, scenario_days, state
from penchant.store.scenario_days import NUMBERS_A_TICK
from penchant.store.sql import Prepared, among, tabled
from penchant.store.tables import items, scenarios, shown_lists
from penchant_models.data import Indices
from penchant_models.data.actions import DAY

MOST_READ = 2000  # of a user's newest lists, whose items a list can leave out
EXPIRED_AT_ONCE = 50_000

_new = tabled("rows", day=int, user_id=str, number=int, scenario_key=int, item_keys=str)
_INSERT = Prepared(insert(shown_lists).from_select(shown_lists.c.keys(), select(_new)))
_OF_USER = among(shown_lists.c.day, "days") & (shown_lists.c.user_id == bindparam("user"))
_RECENT = Prepared(
    select(shown_lists.c.item_keys)
    .where(_OF_USER, shown_lists.c.scenario_key == bindparam("scenario"), shown_lists.c.number >= bindparam("first"))
    .order_by(shown_lists.c.number.desc())
    .limit(MOST_READ)
)


class Shown(NamedTuple):
    user: str | None  # None for a visitor without an id, or a group
    number: int
    scenario_key: int
    item_keys: str  # with commas between them
    experiment_key: int | None
    arm: int


def add(conn: Connection, lists: Sequence[Shown]) -> None:
    """A list that was shown before its user's deletion is only counted, and one of a merged visitor is their user's."""
    if _is_stored(conn, lists):  # a commit went through unconfirmed
        return
    days = Counter((one.scenario_key, one.number // (NUMBERS_A_TICK * DAY)) for one in lists)
    scenario_days.add(conn, {key: (count, 0, 0, 0.0) for key, count in days.items()})
    times = [one.number // NUMBERS_A_TICK for one in lists]
    owners: Sequence[str | None] = [one.user for one in lists]
    if (state.read(conn).deleted_at or 0) >= min(times):
        kept = deletions.owners(conn, [user or "" for user in owners], (), times, False, lambda _: ())
        owners = [kept.get(row) for row in range(len(lists))]
    own = [(user, time, one) for user, time, one in zip(owners, times, lists, strict=True) if user]
    rows = [(time // DAY, user, one.number, one.scenario_key, one.item_keys) for user, time, one in own]
    _INSERT(conn, rows=to_json(rows).decode())
    participants.enrol(
        conn, ((one.experiment_key, one.arm, user, time) for user, time, one in own if one.experiment_key)
    )


def recent_items(conn: Connection, user: str, scenario_key: int, days: float) -> Indices:
    """The keys of the items that the scenario has shown the user in that time."""
    since, now = clock.now() - int(days * DAY), clock.now()
    given = {"days": range(since // DAY, now // DAY + 2), "first": since * NUMBERS_A_TICK}
    rows = _RECENT(conn, user=user, scenario=scenario_key, **given)
    return np.fromstring(",".join(keys for (keys,) in rows if keys), np.int32, sep=",")


def of_user(conn: Connection, user: str) -> list[ShownList]:
    named = select(shown_lists, scenarios.c.name).outerjoin(scenarios, scenarios.c.key == shown_lists.c.scenario_key)
    rows = conn.execute(named.where(_of(conn, user)).order_by(shown_lists.c.number)).all()
    keys = [[int(key) for key in row.item_keys.split(",") if key] for row in rows]
    ids: dict[int, str] = dict(
        conn.execute(
            select(*items.c["key", "id"]).where(among(items.c.key, "keys")), {"keys": set().union(*keys)}
        ).all()
    )
    return [
        ShownList(
            list_id=scenario_days.list_id(row.scenario_key, row.number),
            scenario=row.name or "",
            shown_at=clock.to_datetime(row.number // NUMBERS_A_TICK),
            items=[ids[key] for key in own if key in ids],
        )
        for row, own in zip(rows, keys, strict=True)
    ]


def forget(conn: Connection, user: str) -> int:
    """Gives how many records of them there were."""
    return conn.execute(delete(shown_lists).where(_of(conn, user))).rowcount + participants.forget(conn, user)


def merge(conn: Connection, visitor: str, into: str) -> None:
    conn.execute(update(shown_lists).where(_of(conn, visitor)).values(user_id=into))
    participants.merge(conn, visitor, into)


def expire(conn: Connection) -> bool:
    """Deletes some of the oldest day's records, if that day has expired. Says whether it had."""
    day = conn.scalar(select(func.min(shown_lists.c.day)))
    if day is None or day >= clock.now() // DAY - limits.SHOWN_DAYS:
        return False
    ordered = select(shown_lists.c.user_id).where(shown_lists.c.day == day).order_by(shown_lists.c.user_id)
    last, old = (
        conn.scalar(ordered.offset(EXPIRED_AT_ONCE).limit(1)),
        delete(shown_lists).where(shown_lists.c.day == day),
    )
    conn.execute(old if last is None else old.where(shown_lists.c.user_id <= last))
    return True


def _is_stored(conn: Connection, lists: Sequence[Shown]) -> bool:
    first = next((one for one in lists if one.user), lists[0])
    key = first.number // (NUMBERS_A_TICK * DAY), first.user or "", first.number
    return conn.scalar(select(shown_lists.c.day).where(tuple_(*shown_lists.primary_key) == key)) is not None


def _of(conn: Connection, user: str) -> ColumnElement[bool]:
    """It names every day, so that the primary key finds the rows."""
    first, last = (conn.scalar(select(end(shown_lists.c.day))) or 0 for end in (func.min, func.max))
    return shown_lists.c.day.in_(range(first, last + 1)) & (shown_lists.c.user_id == user)
