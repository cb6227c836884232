"""Reads for imports and exports. Pages follow the ids, so an export's order does not depend on how rows arrived."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, Text, cast, func, select

from penchant.schemas.events import DISMISS
from penchant.store import tables
from penchant.store.sql import among
from penchant.store.tables import event_types, events, items, ratings, users

PAGE = 2000
Page = Sequence[Row[*tuple[Any, ...]]]

_type = func.coalesce(event_types.c.name, DISMISS)
_LOGS: dict[str, Select[*tuple[Any, ...]]] = {
    "ratings": select(users.c.id, items.c.id, *ratings.c["value", "rated_at", "context"])
    .join_from(users, ratings)
    .join(items),
    "events": select(users.c.id, items.c.id, _type, *events.c["occurred_at", "value", "list_id"])
    .join_from(users, events)
    .join(items)
    .outerjoin(event_types, event_types.c.key == events.c.type_key),
}


def stored(conn: Connection, kind: str, column: str, ids: Collection[str]) -> dict[str, Any]:
    """That column of those items or users that exist."""
    table = tables.metadata.tables[kind]
    return dict(conn.execute(select(*table.c["id", column]).where(among(table.c.id, "ids")), {"ids": ids}).all())


def bare(conn: Connection, kind: str, ids: Collection[str]) -> int:
    table = tables.metadata.tables[kind]
    texts = (table.c[name].is_(None) for name in ("title", "description", "embedding") if name in table.c)
    found = select(func.count()).where(among(table.c.id, "ids"), cast(table.c.features, Text) == "{}", *texts)
    return conn.execute(found, {"ids": ids}).scalar_one()


def page(conn: Connection, kind: str, columns: Sequence[str], after: str) -> Page:
    """The ids and these columns of the next items or users."""
    table = tables.metadata.tables[kind]
    found = select(table.c.id, *(table.c[name] for name in columns)).where(table.c.id > after)
    return conn.execute(found.order_by(table.c.id).limit(PAGE)).all()


def rows_of(conn: Connection, kind: str, ids: Collection[str], page_rows: int) -> Iterator[Page]:
    """Pages of these users' ratings or events, in no order. It needs a transaction."""
    found = _LOGS[kind].where(among(users.c.id, "ids"))
    return conn.execute(found, {"ids": ids}, execution_options={"yield_per": page_rows}).partitions(page_rows)
