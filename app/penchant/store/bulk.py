"""Reads for imports and exports. Pages follow the ids, so an export's order does not depend on how rows arrived."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Row, select

from penchant.store import tables
from penchant.store.sql import among
from penchant.store.tables import items, ratings, users

PAGE = 2000
Page = Sequence[Row[*tuple[Any, ...]]]

_RATINGS = (
    select(users.c.id, items.c.id, ratings.c.value, ratings.c.rated_at, ratings.c.context)
    .join_from(users, ratings)
    .join(items)
    .where(among(users.c.id, "ids"))
)


def features(conn: Connection, kind: str, ids: Collection[str]) -> dict[str, dict[str, Any]]:
    """Of those items or users that exist."""
    table = tables.metadata.tables[kind]
    return dict(conn.execute(select(*table.c["id", "features"]).where(among(table.c.id, "ids")), {"ids": ids}).all())


def page(conn: Connection, kind: str, columns: Sequence[str], after: str) -> Page:
    """The ids and these columns of the next items or users."""
    table = tables.metadata.tables[kind]
    found = select(table.c.id, *(table.c[name] for name in columns)).where(table.c.id > after)
    return conn.execute(found.order_by(table.c.id).limit(PAGE)).all()


def ratings_of(conn: Connection, ids: Collection[str]) -> Page:
    """User, item, rating, time and context, in no order."""
    return conn.execute(_RATINGS, {"ids": ids}).all()
