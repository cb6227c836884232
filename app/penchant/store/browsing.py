"""What only the console reads: histograms from a bounded number of rows, and the search for users."""

import itertools
from collections import Counter
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, func, or_, select

from penchant import clock
from penchant.schemas.catalogue import User
from penchant.store import state
from penchant.store.tables import events, of_user_and_item, ratings, scenario_days, scenarios, users
from penchant_models.data.actions import DAY

SAMPLE = 200_000  # ratings behind a histogram: more is more exact, and slows the page
SLICES = 50
ITEM_SAMPLE = 10_000


def rating_counts(conn: Connection) -> Counter[float]:
    """How often each value occurs: in all the ratings, or past SAMPLE in slices spread evenly over the users."""
    if state.read_totals(conn).ratings <= SAMPLE:
        return _counts(conn, ratings.c.value, SAMPLE)
    first, last = (conn.execute(select(end(users.c.key))).scalar_one() for end in (func.min, func.max))
    edges = (first + (last + 1 - first) * step // SLICES for step in range(SLICES + 1))
    slices = (ratings.c.user_key.between(start, stop - 1) for start, stop in itertools.pairwise(edges))
    return sum((_counts(conn, ratings.c.value, SAMPLE // SLICES, part) for part in slices), Counter())


def item_rating_counts(conn: Connection, item: str) -> tuple[int, Counter[float]]:
    """How many ratings the item has, and how often each value occurs in at most ITEM_SAMPLE of them."""
    return _of_item(conn, ratings.c.value, item)


def item_event_counts(conn: Connection, item: str) -> tuple[int, Counter[int]]:
    """How many events the item has, and how often each type key occurs in at most ITEM_SAMPLE of them."""
    return _of_item(conn, events.c.type_key, item)


def some_values(conn: Connection) -> Counter[float]:
    """Enough ratings to show which steps of the scale are in use."""
    return _counts(conn, ratings.c.value, ITEM_SAMPLE)


def find_users(conn: Connection, text: str, most: int, skipped: int = 0) -> list[User]:
    """The user with this id, then those whose ids contain it. Databases may fold only ASCII, hence the spellings."""
    shown, part = select(users.c.id.label("user"), *users.c["features", "ratings", "events"]), text.strip()
    is_exact, spellings = users.c.id.in_([text, part]), {part, part.lower(), part.upper(), part.title()}
    others = shown.where(~is_exact, or_(*(users.c.id.icontains(one, autoescape=True) for one in spellings)))
    rows = [*conn.execute(shown.where(is_exact)), *conn.execute(others.order_by(users.c.key).limit(skipped + most))]
    return [User(**row._mapping) for row in rows[skipped:][:most]]


def lists_today(conn: Connection) -> int:
    today = (scenario_days.c.day == clock.now() // DAY) & scenario_days.c.scenario_key.in_(select(scenarios.c.key))
    return int(conn.scalar(select(func.sum(scenario_days.c.lists)).where(today)) or 0)


def _of_item(conn: Connection, column: Column[Any], item: str) -> tuple[int, Counter[Any]]:
    its = of_user_and_item(column.table, None, item)
    return conn.execute(select(func.count()).where(*its)).scalar_one(), _counts(conn, column, ITEM_SAMPLE, *its)


def _counts(conn: Connection, column: Column[Any], most: int, *conditions: ColumnElement[bool]) -> Counter[Any]:
    [value] = select(column).where(*conditions).limit(most).subquery().c
    return Counter(dict(conn.execute(select(value, func.count()).group_by(value)).all()))
