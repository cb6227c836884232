"""Items. Every change is made under the shared row's lock and logged, so that API processes can follow."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic_core import from_json
from sqlalchemy import (
    Connection,
    Select,
    Text,
    bindparam,
    cast,
    delete,
    func,
    insert,
    select,
    true,
    update,
)

from penchant import clock
from penchant.errors import Conflict, Invalid, NotFound
from penchant.schemas.catalogue import Item, ItemChange, Items, ItemsQuery, NewItem
from penchant.schemas.fields import Written
from penchant.store import deletions, edits, event_days, paging, search, state, users
from penchant.store.sql import Prepared, among
from penchant.store.state import Totals
from penchant.store.tables import HAS_EMBEDDING, events, feature_names, items, ratings
from penchant_models.data import Description

PAGE_ITEMS = 2000  # that are read at a time: more takes fewer queries, and more memory
NUMBER = np.dtype("<f8")  # of an embedding


class StoredItem(NamedTuple):
    key: int
    item: str
    features: dict[str, Any]
    hidden: bool
    title: str | None
    description: str | None
    embedding: bytes | None
    created_at: int | None

    @classmethod
    def of(cls, row: Sequence[Any]) -> Self:
        """From a row of `_STORED`."""
        key, item, features, hidden, *rest = row
        return cls(key, item, from_json(features), bool(hidden), *rest)

    def described(self) -> Description:
        return Description(
            self.title, self.description, np.frombuffer(self.embedding, NUMBER) if self.embedding else None
        )

    def shown(self) -> Item:
        return Item(**self._asdict() | {"embedding": numbers_of(self.embedding)})


_BLANK: edits.Fields = {"title": None, "description": None, "features": {}, "embedding": None, "hidden": False}
_STORED = select(items.c.key, items.c.id, cast(items.c.features, Text), *items.c[StoredItem._fields[3:]])
_BY_ID, _BY_KEY = (Prepared(_STORED.where(among(column, "wanted"))) for column in items.c["id", "key"])
_AFTER = Prepared(_STORED.where(items.c.key > bindparam("after")).order_by(items.c.key).limit(PAGE_ITEMS))
_KEYS = Prepared(select(items.c.id, items.c.key).where(among(items.c.id, "ids")))
_written: dict[str, Any] = {name: bindparam(name) for name in (*_BLANK, "search")}
_INSERT = Prepared(insert(items).values(_written | {name: bindparam(name) for name in ("id", "created_at")}).inline())
_UPDATE = Prepared(update(items).where(items.c.key == bindparam("item_key")).values(_written))
_others = HAS_EMBEDDING & ~among(items.c.id, "ids")
_EMBEDDING_BYTES = Prepared(select(func.length(items.c.embedding)).where(_others).order_by(items.c.key).limit(1))
_NAMES = Prepared(select(feature_names))


def numbers_of(embedding: bytes | None) -> list[float] | None:
    return np.frombuffer(embedding, NUMBER).tolist() if embedding else None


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
    stored = map(StoredItem.of, _BY_ID(conn, wanted={entry.item for entry in posted}))
    return _write(conn, [(entry.item, _given(entry)) for entry in posted], list(stored))


def patch(conn: Connection, item: str, change: ItemChange) -> Item:
    state.lock(conn)
    stored = _stored(conn, item)
    given: edits.Fields = _given(change) | {"features": edits.merge_features(stored.features, change.features)}
    _write(conn, [(item, given)], [stored])
    return stored._replace(**given).shown()


def get(conn: Connection, item: str) -> Item:
    return _stored(conn, item).shown()


def page(conn: Connection, query: ItemsQuery) -> Items:
    rows, cursor = paging.fetch(conn, _matching(query.q or "", query.hidden), [items.c.key], query)
    return Items(items=[StoredItem.of(row).shown() for row in rows], next_cursor=cursor)


def closest(conn: Connection, text: str, most: int, skipped: int = 0, hidden: bool | None = None) -> list[Item]:
    found = _matching(text, hidden).order_by(*search.closest_first(text))
    return [StoredItem.of(row).shown() for row in conn.execute(found.limit(most).offset(skipped))]


def remove(conn: Connection, item: str, purge: bool) -> None:
    """For `write_alone`."""
    key = _stored(conn, item).key
    deletions.record_future_events(conn, events.c.item_key == key)
    event_days.subtract(conn, events.c.item_key == key)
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


def pages(conn: Connection, keys: Collection[int] | None = None) -> Iterator[list[StoredItem]]:
    """Those of the items that exist, or all of them, by key. It needs one snapshot."""
    if keys is None:
        after = 0
        while rows := _AFTER(conn, after=after):
            after = rows[-1][0]
            yield list(map(StoredItem.of, rows))
    wanted = sorted(keys or ())
    for start in range(0, len(wanted), PAGE_ITEMS):
        yield sorted(map(StoredItem.of, _BY_KEY(conn, wanted=wanted[start : start + PAGE_ITEMS])))


def known_names(conn: Connection) -> set[str]:
    """Every feature name that an item has ever had."""
    return {name for (name,) in _NAMES(conn)}


def embedding_length(conn: Connection, apart_from: Collection[str] = ()) -> int | None:
    """That of the stored embeddings, if items other than these have any."""
    return next((size // NUMBER.itemsize for (size,) in _EMBEDDING_BYTES(conn, ids=apart_from)), None)


def _given(entry: NewItem | ItemChange) -> edits.Fields:
    given = {field: getattr(entry, field) for field in entry.model_fields_set - {"item"}}
    return given | {"embedding": np.array(entry.embedding, NUMBER).tobytes()} if entry.embedding else given


def _write(conn: Connection, given: Sequence[tuple[str, edits.Fields]], rows: Sequence[StoredItem]) -> Written:
    stored = {row.item: {field: getattr(row, field) for field in _BLANK} for row in rows}
    altered, written = edits.apply(given, stored, _BLANK)
    _check_embeddings(conn, altered)
    _save(conn, altered, {row.item: row.key for row in rows})
    names = {
        name for item, new in altered.items() for name in new["features"].keys() - stored.get(item, _BLANK)["features"]
    }
    if unknown := names and names - known_names(conn):
        conn.execute(insert(feature_names), [{"name": name} for name in unknown])
    relearn = sum(
        item in stored and stored[item] != new | {"hidden": stored[item]["hidden"]} for item, new in altered.items()
    )
    state.count(conn, Totals(items=written.created, changes=relearn))
    return written


def _check_embeddings(conn: Connection, altered: Mapping[str, edits.Fields]) -> None:
    lengths = {item: len(new["embedding"]) // NUMBER.itemsize for item, new in altered.items() if new["embedding"]}
    stored = lengths and embedding_length(conn, altered)
    usual = stored or next(iter(lengths.values()), 0)
    for item, length in lengths.items():
        if length != usual:
            others = "the stored ones have" if stored else "an earlier one has"
            fix = ". To change the length, first set every item's embedding to null" if stored else ""
            raise Invalid(f"embedding: that of item {item!r} has {length} numbers, but {others} {usual}{fix}")


def _save(conn: Connection, altered: Mapping[str, edits.Fields], keys: Mapping[str, int]) -> dict[str, int]:
    """Updates the items that have a key, and returns the keys given to the others."""
    rows = [
        new | {"id": item, "search": search.searchable(item, new["title"]), "features": json.dumps(new["features"])}
        for item, new in altered.items()
    ]
    created: dict[str, int] = {}
    if fresh := [row | {"created_at": clock.now()} for row in rows if row["id"] not in keys]:
        _INSERT.for_each(conn, fresh)
        created = dict(_KEYS(conn, ids=[row["id"] for row in fresh]))
    if known := [row | {"item_key": keys[row["id"]]} for row in rows if row["id"] in keys]:
        _UPDATE.for_each(conn, known)
    if rows:
        state.change(conn, [*created.values(), *(keys[item] for item in altered if item in keys)])
    return created


def _matching(text: str, hidden: bool | None) -> Select[*tuple[Any, ...]]:
    return _STORED.where(search.matching(text), true() if hidden is None else items.c.hidden == hidden)


def _stored(conn: Connection, item: str) -> StoredItem:
    if rows := _BY_ID(conn, wanted=[item]):
        return StoredItem.of(rows[0])
    raise NotFound(f"there is no item {item!r}")
