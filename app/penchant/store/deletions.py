"""Tombstones: they keep a retry or an old file from bringing back what was deleted.

Every deletion runs under `Database.write_alone`, so a write sees either all of it or none of it.
"""

import hashlib
from collections.abc import Callable, Sequence

from sqlalchemy import Connection, delete, insert, select, update

from penchant import clock
from penchant.store.sql import among
from penchant.store.tables import deletions, state

Ids = Sequence[str] | None
WHOLE = 0


def record(conn: Connection, user: str | None = None, item: str | None = None) -> None:
    """Notes the deletion of a user, of an item, or with both given, of that user's rating of the item."""
    digest = _digests(conn)
    subject, part = digest(user, None if user else item), digest(user, item) if user and item else WHOLE
    replaced = delete(deletions).where(deletions.c.subject == subject)
    conn.execute(replaced if part == WHOLE else replaced.where(deletions.c.part == part))
    now = clock.now()
    conn.execute(insert(deletions).values(subject=subject, part=part, deleted_at=now))
    conn.execute(update(state).where(state.c.deleted_at.is_(None) | (state.c.deleted_at < now)).values(deleted_at=now))


def covered(conn: Connection, users: Ids, items: Ids, times: Sequence[int], restore: bool) -> set[int]:
    """The positions of the rows that are dated up to a deletion of their user, their item or that pair.

    With `restore`, those deletions are forgotten instead, and no row is covered.
    """
    digest = _digests(conn)
    of_user = {user: digest(user, None) for user in set(users or ())}
    of_item = {item: digest(None, item) for item in set(items or ())}
    wanted = select(deletions).where(among(deletions.c.subject, "subjects"), deletions.c.deleted_at >= min(times))
    found = conn.execute(wanted, {"subjects": [*of_user.values(), *of_item.values()]})
    deleted_at = {(subject, part): time for subject, part, time in found}
    subjects = {subject for subject, _ in deleted_at}

    hits = [
        (row, (of_item[item], WHOLE)) for row, item in enumerate(items or ()) if subjects and of_item[item] in subjects
    ]
    for row, user in enumerate(users or () if subjects else ()):
        if (subject := of_user[user]) in subjects:
            hits += [(row, (subject, WHOLE)), *([(row, (subject, digest(user, items[row])))] if items else [])]
    hits = [(row, key) for row, key in hits if key in deleted_at and times[row] <= deleted_at[key]]
    if not restore:
        return {row for row, _ in hits}
    for subject, part in {key for _, key in hits}:
        conn.execute(delete(deletions).where(deletions.c.subject == subject, deletions.c.part == part))
    return set()


def _digests(conn: Connection) -> Callable[[str | None, str | None], int]:
    salt = conn.execute(select(state.c.salt)).scalar_one()

    def digest(user: str | None, item: str | None) -> int:
        spelled = f"{salt}\0{user or ''}\0{item or ''}".encode()  # no id is empty or holds a NUL
        return int.from_bytes(hashlib.blake2s(spelled, digest_size=8).digest(), signed=True)

    return digest
