"""The feed of new actions, from which every API process moves its trends on.

In PostgreSQL a sequence's order is not the order of commits, so a reader that followed one would skip rows. Rows are
numbered by the counter in a slot of `totals` instead, which the writer holds locked until it commits. A reader's cursor
is one number for each slot.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, delete, func, insert, select

from penchant import clock
from penchant.store import state
from penchant.store.sql import Prepared
from penchant.store.state import SLOTS, Totals
from penchant.store.tables import feed, totals
from penchant_models.data.actions import DAY

Cursor = Sequence[int]

START: Cursor = [0] * SLOTS
ACTION = np.dtype([("item_key", "<i4"), ("time", "<i8"), ("rating", "<f4")])  # an event's rating is NaN
KEPT = 2**14  # actions in each slot: more lets a new process catch up with an older version, and start more slowly
MEMORY = 28 * DAY  # an older action has all but faded from every trend

_APPEND = Prepared(insert(feed).values({column: bindparam(f"its_{column.name}") for column in feed.c}))
_of_slot = feed.c.slot == bindparam("slot")
_PRUNE = Prepared(delete(feed).where(_of_slot, feed.c.number <= bindparam("oldest")))
_last_rows = (feed.c.slot == totals.c.slot) & (feed.c.number == totals.c.fed)
_NEWEST = select(func.max(feed.c.newest)).join_from(totals, feed, _last_rows)
_CURSOR = Prepared(select(totals.c.fed).order_by(totals.c.slot))
_SINCE = Prepared(select(feed.c.stored_at, feed.c.actions).where(_of_slot, feed.c.number > bindparam("after")))


def count(conn: Connection, more: Totals, actions: Sequence[tuple[int, int, float]]) -> None:
    """`state.count`, for a write that has these actions to add, as rows of ACTION."""
    rows, now = np.array(actions, ACTION), clock.now()
    if len(rows):
        rows = rows[rows["time"].argsort(kind="stable")]
        rows["time"] = rows["time"].clip(max=now)
        if rows["time"][0] < now - MEMORY:  # a backfill must not push what is new out of the feed
            rows = rows[rows["time"] >= max(conn.scalar(_NEWEST) or rows["time"][0], rows["time"][-1]) - MEMORY]
    slot, number = state.count(conn, more._replace(fed=len(rows)))
    if not len(rows):
        return
    newest = int(rows["time"][-1])
    _APPEND(conn, its_slot=slot, its_number=number, its_stored_at=now, its_newest=newest, its_actions=rows.tobytes())
    if number % (KEPT // 16) < len(rows):
        _PRUNE(conn, slot=slot, oldest=number - KEPT)


def horizon(times: Iterable[int]) -> int:
    """Of actions with these times, one before this cannot enter the feed."""
    return min(max(times, default=0), clock.now()) - MEMORY


def expire(conn: Connection) -> None:
    conn.execute(delete(feed).where(feed.c.stored_at < clock.now() - MEMORY))


def cursor(conn: Connection) -> Cursor:
    return [number for (number,) in _CURSOR(conn)]


def since(conn: Connection, earlier: Cursor) -> tuple[Cursor, NDArray[Any]]:
    """The cursor now, and the actions since the earlier one, in the order of their arrival. It needs one snapshot."""
    now = cursor(conn)
    moved = [(slot, after) for slot, after in enumerate(earlier) if now[slot] > after]
    rows = sorted(row for slot, after in moved for row in _SINCE(conn, slot=slot, after=after))
    return now, np.frombuffer(b"".join(actions for _, actions in rows), ACTION)
