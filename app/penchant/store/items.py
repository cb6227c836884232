"""Items. Every change is made under the shared row's lock and logged, so that API processes can follow."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, and_, bindparam, case, delete, func, insert, select, true, update

from penchant.errors import Conflict, NotFound
from penchant.schemas.catalogue import Item, ItemChange, Items, ItemsQuery, NewItem
from penchant.schemas.fields import Written
from penchant.store import deletions, edits, paging, state, users
from penchant.store.sql import Prepared, among
from penchant.store.state import Totals
from penchant.store.tables import events, feature_names, items, ratings

SEARCH_WORDS = 20
_BLANK: edits.Fields = {"title": None, "features": {}, "hidden": False}
_SHOWN = select(items.c.key, items.c.id.label("item"), items.c.title, items.c.features, items.c.hidden)
_KEYS = Prepared(select(items.c.id, items.c.key).where(among(items.c.id, "ids")))


class StoredItem(NamedTuple):
    key: int
    item: str
    title: str | None
    features: dict[str, Any]
    hidden: bool


class Changes(NamedTuple):
    revision: int
    touched: Collection[int] | None  # the keys that changed or were deleted; None if `items` is the whole catalogue
    items: list[StoredItem]
    feature_names: frozenset[str]  # every name that an item has ever had


def ensure(conn: Connection, ids: Collection[str]) -> tuple[dict[str, int], int]:
    """The keys of these items, and how many of them had to be created."""
    keys = dict(_KEYS(conn, ids=ids))
    if len(keys) == len(ids):
        return keys, 0
    state.lock(conn)
    keys |= dict(_KEYS(conn, ids=[name for name in ids if name not in keys]))
    created = _save(conn, {name: _BLANK for name in ids if name not in keys}, {})
    return keys | created, len(created)


def write(conn: Connection, posted: Sequence[NewItem]) -> Written:
    state.lock(conn)
    rows = conn.execute(_SHOWN.where(among(items.c.id, "ids")), {"ids": {entry.item for entry in posted}}).all()
    stored = {row.item: {field: getattr(row, field) for field in _BLANK} for row in rows}
    given = ((entry.item, entry.model_dump(exclude={"item"}, exclude_unset=True)) for entry in posted)
    altered, written = edits.apply(given, stored, _BLANK)
    _save(conn, altered, {row.item: row.key for row in rows})
    _remember_names(conn, {name for fields in altered.values() for name in fields["features"]})
    relearn = sum(name in stored and stored[name]["features"] != new["features"] for name, new in altered.items())
    state.count(conn, Totals(items=written.created, changes=relearn))
    return written


def patch(conn: Connection, item: str, change: ItemChange) -> Item:
    state.lock(conn)
    features = edits.merge_features(_row(conn, item).features, change.features)
    write(conn, [NewItem(item=item, **change.model_dump(exclude_unset=True) | {"features": features})])
    return get(conn, item)


def get(conn: Connection, item: str) -> Item:
    return Item(**_row(conn, item)._mapping)


def page(conn: Connection, query: ItemsQuery) -> Items:
    rows, cursor = paging.fetch(conn, _SHOWN.where(_matching(query.q or "")), [items.c.key], query)
    return Items(items=[Item(**row._mapping) for row in rows], next_cursor=cursor)


def search(conn: Connection, text: str, most: int) -> list[Item]:
    """The item with this id, titles that start with the text, those with a word that does, then the rest."""
    title, phrase = items.c.search, " ".join(_words(text))
    closeness = case(
        (items.c.id == text, 0),
        (title.startswith(phrase, autoescape=True), 1),
        (title.contains(f" {phrase}", autoescape=True), 2),
        else_=3,
    )
    found = _SHOWN.where(_matching(text)).order_by(closeness, func.length(title), items.c.key)
    return [Item(**row._mapping) for row in conn.execute(found.limit(most))]


def remove(conn: Connection, item: str, purge: bool) -> None:
    """For `write_alone`."""
    key = _row(conn, item).key
    deletions.record_future_events(conn, events.c.item_key == key)
    gone: dict[str, int] = {}
    for table in ratings, events:
        of_item = table.c.item_key == key
        if not purge and (count := conn.scalar(select(func.count()).where(of_item))):
            raise Conflict(
                f"item {item!r} has {count} {table.name}. Set `hidden` to take it out of every list and keep them,"
                " or pass purge=true to delete them too"
            )
        owners = Counter(conn.scalars(delete(table).where(of_item).returning(table.c.user_key)))
        users.touch(
            conn, {owner: -count for owner, count in owners.items()}, "events" if table is events else "ratings"
        )
        gone[table.name] = owners.total()
    conn.execute(delete(items).where(items.c.key == key))
    deletions.record(conn, item=item)
    state.change(conn, [key])
    state.count(conn, Totals(ratings=-gone["ratings"], items=-1, changes=sum(gone.values()), events=-gone["events"]))


def changes_since(conn: Connection, revision: int | None) -> Changes:
    touched = state.items_changed(conn, revision)
    wanted = _SHOWN if touched is None else _SHOWN.where(among(items.c.key, "keys")).params(keys=touched)
    found = [StoredItem(*row) for row in conn.execute(wanted).all()]
    return Changes(state.read(conn).revision, touched, found, frozenset(conn.scalars(select(feature_names))))


def _save(conn: Connection, altered: Mapping[str, edits.Fields], keys: Mapping[str, int]) -> dict[str, int]:
    """Updates the items that have a key, and returns the keys given to the others."""
    rows = [{"id": name, "search": new["title"] and _fold(new["title"]), **new} for name, new in altered.items()]
    created: dict[str, int] = {}
    if fresh := [row for row in rows if row["id"] not in keys]:
        created = dict(conn.execute(insert(items).returning(items.c.id, items.c.key), fresh).all())
    if known := [row | {"item_key": keys[row["id"]]} for row in rows if row["id"] in keys]:
        conn.execute(update(items).where(items.c.key == bindparam("item_key")), known)
    if rows:
        state.change(conn, [*created.values(), *(row["item_key"] for row in known)])
    return created


def _remember_names(conn: Connection, names: set[str]) -> None:
    known = conn.scalars(select(feature_names).where(among(feature_names.c.name, "names")), {"names": names})
    if unknown := names.difference(known):
        conn.execute(insert(feature_names), [{"name": name} for name in unknown])


def _matching(text: str) -> ColumnElement[bool]:
    in_title = and_(true(), *(items.c.search.contains(word, autoescape=True) for word in _words(text)))
    return in_title | (items.c.id == text)


def _words(text: str) -> list[str]:
    return _fold(text).split()[:SEARCH_WORDS]


def _fold(text: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char))


def _row(conn: Connection, item: str) -> Row[*tuple[Any, ...]]:
    if row := conn.execute(_SHOWN.where(items.c.id == item)).first():
        return row
    raise NotFound(f"there is no item {item!r}")
