"""Users. Whoever changes a user's ratings, events or features locks the user's row first, and renews its revision."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from penchant.errors import NotFound
from penchant.schemas.catalogue import NewUser, User, UserChange, Users
from penchant.schemas.fields import Page, Written
from penchant.store import deletions, edits, event_days, paging, participants, shown, state
from penchant.store.sql import Prepared, among
from penchant.store.state import Totals
from penchant.store.tables import events, ratings, users

_SHOWN = select(users.c.key, users.c.id.label("user"), users.c.features, users.c.ratings, users.c.events)
_LOCK = Prepared(select(*users.c["id", "key"]).where(among(users.c.id, "ids")).order_by(users.c.key).with_for_update())
_CREATE = insert(users).returning(users.c.id, users.c.key)
_BY_KEY = update(users).where(users.c.key == bindparam("user_key"))
_TOUCH = {
    count: Prepared(
        update(users)
        .where(among(users.c.key, "keys"))
        .values({count: users.c[count] + bindparam("more"), "revision": bindparam("renewed")})
    )
    for count in ("ratings", "events")
}


def lock(conn: Connection, ids: Collection[str]) -> dict[str, int]:
    """The keys of those that exist."""
    return dict(_LOCK(conn, ids=ids))


def ensure(conn: Connection, ids: set[str]) -> tuple[dict[str, int], dict[str, int]]:
    """Locks or creates these users. Returns the keys of those that existed, and the keys of all."""
    known = lock(conn, ids)
    return known, known | create(conn, {name: {} for name in ids - known.keys()})


def create(conn: Connection, features: Mapping[str, edits.Fields]) -> dict[str, int]:
    rows = [
        {"id": name, "features": features[name], "ratings": 0, "revision": state.new_revision()}
        for name in sorted(features)  # one order for all writers, so that they cannot deadlock
    ]
    return dict(conn.execute(_CREATE, rows).all()) if rows else {}


def touch(conn: Connection, more_rows: Mapping[int, int], count: Literal["ratings", "events"] = "ratings") -> None:
    """Renews the revisions of these keys, and adjusts that count of theirs."""
    alike = defaultdict(list)
    for key, more in more_rows.items():
        alike[more].append(key)
    for more, keys in alike.items():
        _TOUCH[count](conn, keys=keys, more=more, renewed=state.new_revision())
    if more_rows:
        participants.note(conn, more_rows)


def write(conn: Connection, posted: Sequence[NewUser]) -> Written:
    keys = lock(conn, {entry.user for entry in posted})
    rows = conn.execute(_SHOWN.where(among(users.c.key, "keys")), {"keys": keys.values()})
    given = ((entry.user, entry.model_dump(include={"features"}, exclude_unset=True)) for entry in posted)
    altered, written = edits.apply(given, {row.user: {"features": row.features} for row in rows}, {"features": {}})
    create(conn, {name: fields["features"] for name, fields in altered.items() if name not in keys})
    changed = [
        {"user_key": keys[name], "revision": state.new_revision(), **fields}
        for name, fields in altered.items()
        if name in keys
    ]
    if changed:
        conn.execute(_BY_KEY, changed)
    state.count(conn, Totals(users=written.created, changes=len(changed)))
    return written


def patch(conn: Connection, user: str, change: UserChange) -> User:
    lock(conn, [user])
    write(conn, [NewUser(user=user, features=edits.merge_features(_row(conn, user).features, change.features))])
    return get(conn, user)


def get(conn: Connection, user: str) -> User:
    return User(**_row(conn, user)._mapping)


def page(conn: Connection, query: Page) -> Users:
    rows, cursor = paging.fetch(conn, _SHOWN, [users.c.key], query)
    return Users(users=[User(**row._mapping) for row in rows], next_cursor=cursor)


def remove(conn: Connection, user: str) -> None:
    """For `write_alone`."""
    key, records = lock(conn, [user]).get(user), shown.forget(conn, user)
    if not (key or records):
        raise NotFound(f"there is no user {user!r}")
    deletions.record(conn, user=user)
    if key is None:  # they were only ever shown lists
        return
    deletions.record_future_events(conn, events.c.user_key == key)
    drop(conn, key)


def drop(conn: Connection, key: int) -> None:
    """Deletes the user's rows, and leaves no tombstone."""
    gone = conn.execute(delete(ratings).where(ratings.c.user_key == key)).rowcount
    event_days.subtract(conn, events.c.user_key == key)
    done = conn.execute(delete(events).where(events.c.user_key == key)).rowcount
    conn.execute(delete(users).where(users.c.key == key))
    state.count(conn, Totals(ratings=-gone, users=-1, changes=gone + done, events=-done))


def _row(conn: Connection, user: str) -> Row[*tuple[Any, ...]]:
    if row := conn.execute(_SHOWN.where(users.c.id == user)).first():
        return row
    raise NotFound(f"there is no user {user!r}")
