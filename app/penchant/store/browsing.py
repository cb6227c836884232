"""What only the console reads: histograms from a bounded number of rows, and the search for users."""

import itertools
from collections import Counter

from sqlalchemy import ColumnElement, Connection, func, select

from penchant.schemas.catalogue import User
from penchant.store import state
from penchant.store.tables import items, ratings, users

SAMPLE = 200_000  # ratings behind a histogram: more is more exact, and slows the page
SLICES = 50
ITEM_SAMPLE = 10_000


def rating_counts(conn: Connection) -> Counter[float]:
    """How often each value occurs: in all the ratings, or past SAMPLE in slices spread evenly over the users."""
    if state.read_totals(conn).ratings <= SAMPLE:
        return _counts(conn, SAMPLE)
    first, last = (conn.execute(select(end(users.c.key))).scalar_one() for end in (func.min, func.max))
    edges = (first + (last + 1 - first) * step // SLICES for step in range(SLICES + 1))
    slices = (ratings.c.user_key.between(start, stop - 1) for start, stop in itertools.pairwise(edges))
    return sum((_counts(conn, SAMPLE // SLICES, part) for part in slices), Counter())


def item_rating_counts(conn: Connection, item: str) -> tuple[int, Counter[float]]:
    """How many ratings the item has, and how often each value occurs in at most ITEM_SAMPLE of them."""
    its = ratings.c.item_key == select(items.c.key).where(items.c.id == item).scalar_subquery()
    return conn.execute(select(func.count()).where(its)).scalar_one(), _counts(conn, ITEM_SAMPLE, its)


def find_users(conn: Connection, text: str, most: int) -> list[User]:
    """The user with this id, then those whose ids contain it."""
    shown = select(users.c.id.label("user"), users.c.features, users.c.ratings)
    others = shown.where(users.c.id != text, users.c.id.icontains(text, autoescape=True)).order_by(users.c.key)
    rows = [*conn.execute(shown.where(users.c.id == text)), *conn.execute(others.limit(most))]
    return [User(**row._mapping) for row in rows[:most]]


def _counts(conn: Connection, most: int, *conditions: ColumnElement[bool]) -> Counter[float]:
    value = select(ratings.c.value).where(*conditions).limit(most).subquery().c.value
    return Counter(dict(conn.execute(select(value, func.count()).group_by(value)).all()))
