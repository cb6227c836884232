"""Tombstones: they keep a retry or an old file from bringing back what was deleted, or a visitor who was merged.

Deletions and merges run under `Database.write_alone`, so a write sees either all of one or none of it.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from penchant import clock
from penchant.schemas.events import DISMISS
from penchant.store import tables
from penchant.store.sql import Prepared, among
from penchant.store.tables import deletions, event_types, events, merges, state
from penchant_models.data.actions import DAY

WHOLE = 0
_LAST = Prepared(select(state.c.deleted_at))
Pairs = set[tuple[str, str]]  # of a user and an item
Parts = Callable[[int], Iterable[str]]  # for a row, the names of the deletions within its user that would cover it


def events_part(item: str | None, kind: str | None = None, time: int | None = None) -> str:
    """Names a user's events of an item, a type or a moment. Their rating of an item goes by the item's id."""
    return f"\0{item or ''}\0{kind or ''}\0{time or ''}"


def record(conn: Connection, user: str | None = None, item: str | None = None, part: str | None = None) -> None:
    """Notes the deletion of an item, of a user, or of the `part` of a user's rows with that name."""
    digest, now = _digests(conn), clock.now()
    if user and not part:  # it covers the earlier ones
        conn.execute(delete(deletions).where(deletions.c.subject == digest(user, None), deletions.c.deleted_at <= now))
    _put(conn, digest(user, item), digest(user, part) if part else WHOLE, now)


def record_future_events(conn: Connection, *which: ColumnElement[bool]) -> None:
    """For events that are about to be deleted. One that is dated after its deletion needs a tombstone of its own."""
    found = select(tables.users.c.id, tables.items.c.id, event_types.c.name, events.c.occurred_at)
    found = found.join_from(events, tables.users).join(tables.items).where(*which, events.c.occurred_at > clock.now())
    digest = _digests(conn)
    for user, item, kind, time in conn.execute(
        found.outerjoin(event_types, event_types.c.key == events.c.type_key)
    ).all():
        _put(conn, digest(user, None), digest(user, events_part(item, kind or DISMISS, time)), time)


def record_merge(conn: Connection, visitor: str, visitor_key: int | None, user_key: int) -> None:
    """Those who were merged into the visitor follow them."""
    conn.execute(update(merges).where(merges.c.user_key == visitor_key).values(user_key=user_key))
    now = clock.now()
    conn.execute(insert(merges).values(visitor=_digests(conn)(visitor, None), merged_at=now, user_key=user_key))
    _note_time(conn, now)


def owners(
    conn: Connection, users: Sequence[str], items: Sequence[str], times: Sequence[int], restore: bool, parts: Parts
) -> dict[int, str]:
    """The user of each row that may be stored, by position. A merged visitor's old rows belong to whom they became."""
    gone, merged = covered(conn, users, items, times, restore, parts), _merges(conn, set(users))
    names = list(users)
    for row, user in enumerate(users if merged else ()):
        successor = next((into for time, into in merged.get(user, ()) if times[row] <= time), user)
        if successor is None and not restore:
            gone.add(row)
        names[row] = successor or user
    if names != list(users):
        gone |= covered(conn, names, items, times, restore, parts)
    return {row: name for row, name in enumerate(names) if row not in gone}


def covered(
    conn: Connection,
    users: Sequence[str],
    items: Sequence[str],
    times: Sequence[int],
    restore: bool,
    parts: Parts = lambda _: (),
) -> set[int]:
    """The positions of the rows that are dated up to a deletion of their user, their item or one of their parts.

    With `restore`, those deletions are forgotten instead, and no row is covered.
    """
    digest = _digests(conn)
    of_user, of_item = {user: digest(user, None) for user in set(users)}, {i: digest(None, i) for i in set(items)}
    wanted = select(deletions).where(among(deletions.c.subject, "subjects"), deletions.c.deleted_at >= min(times))
    found = conn.execute(wanted, {"subjects": [*of_user.values(), *of_item.values()]})
    if not (deleted_at := {(subject, part): time for subject, part, time in found}):
        return set()
    subjects = {subject for subject, _ in deleted_at}
    hits = [(row, (of_item[item], WHOLE)) for row, item in enumerate(items) if of_item[item] in subjects]
    for row, user in enumerate(users):
        if (subject := of_user[user]) in subjects:
            hits += [(row, (subject, WHOLE)), *((row, (subject, digest(user, part))) for part in parts(row))]
    hits = [(row, key) for row, key in hits if key in deleted_at and times[row] <= deleted_at[key]]
    if not restore:
        return {row for row, _ in hits}
    for key in {key for _, key in hits}:
        _forget(conn, *key)
    return set()


def any_since(conn: Connection, time: int) -> bool:
    return conn.scalar(select(deletions.c.deleted_at).where(deletions.c.deleted_at >= time).limit(1)) is not None


def departed(conn: Connection, users: Sequence[str], times: Sequence[int]) -> list[bool]:
    """Whether each user has been deleted or merged since that time."""
    ((last,),) = _LAST(conn)
    if last is None or last < min(times):
        return [False] * len(users)
    gone, merged = covered(conn, users, (), times, restore=False), _merges(conn, set(users))
    return [row in gone or any(times[row] <= at for at, _ in merged.get(user, ())) for row, user in enumerate(users)]


def redone(conn: Connection, last: int | None, users: Sequence[str], items: Sequence[str], parts: Parts) -> Pairs:
    """The users and items of the rows whose like was deleted within a day. `last` is the time of the last deletion."""
    since = clock.now() - DAY
    if last is None or last < since or not users:
        return set()
    return {(users[row], items[row]) for row in covered(conn, users, (), [since] * len(users), False, parts)}


def _merges(conn: Connection, visitors: set[str]) -> dict[str, list[tuple[int, str | None]]]:
    """Each one's merges, the oldest first: the time, and the user, or None if they have been deleted."""
    digest = _digests(conn)
    names = {digest(visitor, None): visitor for visitor in visitors}
    wanted = select(merges, tables.users.c.id).outerjoin(tables.users, tables.users.c.key == merges.c.user_key)
    found = defaultdict(list)
    for row in conn.execute(wanted.where(among(merges.c.visitor, "all")).order_by(merges.c.merged_at), {"all": names}):
        found[names[row.visitor]].append((row.merged_at, row.id))
    return found


def _put(conn: Connection, subject: int, part: int, time: int) -> None:
    _forget(conn, subject, part)
    conn.execute(insert(deletions).values(subject=subject, part=part, deleted_at=time))
    _note_time(conn, time)


def _forget(conn: Connection, subject: int, part: int) -> None:
    conn.execute(delete(deletions).where(deletions.c.subject == subject, deletions.c.part == part))


def _note_time(conn: Connection, time: int) -> None:
    conn.execute(
        update(state).where(state.c.deleted_at.is_(None) | (state.c.deleted_at < time)).values(deleted_at=time)
    )


def _digests(conn: Connection) -> Callable[[str | None, str | None], int]:
    salt = conn.execute(select(state.c.salt)).scalar_one()

    def digest(user: str | None, item: str | None) -> int:
        spelled = f"{salt}\0{user or ''}\0{item or ''}".encode()  # no id is empty or holds a NUL
        return int.from_bytes(hashlib.blake2s(spelled, digest_size=8).digest(), signed=True)

    return digest
