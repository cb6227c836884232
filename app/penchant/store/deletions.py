"""Tombstones: they keep a retry or an old file from bringing back what was deleted.

Every deletion runs under `Database.write_alone`, so a write sees either all of it or none of it.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence

from sqlalchemy import Connection, delete, insert, select, update

from penchant import clock
from penchant.store import tables
from penchant.store.sql import among
from penchant.store.tables import deletions, state

WHOLE = 0
Parts = Callable[[int], Iterable[str]]  # for a row, the names of the deletions within its user that would cover it


def record(conn: Connection, user: str | None = None, item: str | None = None, part: str | None = None) -> None:
    """Notes the deletion of an item, of a user, or of the `part` of a user's rows with that name."""
    digest = _digests(conn)
    key = {"subject": digest(user, item), "part": digest(user, part) if part else WHOLE}
    replaced = delete(deletions).where(deletions.c.subject == key["subject"])
    conn.execute(replaced.where(deletions.c.part == key["part"]) if part else replaced)
    now = clock.now()
    conn.execute(insert(deletions).values(**key, deleted_at=now))
    conn.execute(update(state).where(state.c.deleted_at.is_(None) | (state.c.deleted_at < now)).values(deleted_at=now))


def record_merge(conn: Connection, visitor: str, visitor_key: int, user_key: int) -> None:
    """For a visitor whose deletion has been recorded. Those who were merged into that visitor follow."""
    theirs = (deletions.c.subject == _digests(conn)(visitor, None)) | (deletions.c.merged_into == visitor_key)
    conn.execute(update(deletions).where(theirs).values(merged_into=user_key))


def successors(conn: Connection, users: Sequence[str], times: Sequence[int]) -> list[str]:
    """Each row's user, or for a late row of a merged visitor, the user whom that visitor became."""
    digest = _digests(conn)
    names = {digest(user, None): user for user in set(users)}
    merged = select(*deletions.c["subject", "deleted_at"], tables.users.c.id).where(among(deletions.c.subject, "all"))
    found = conn.execute(merged.join(tables.users, tables.users.c.key == deletions.c.merged_into), {"all": names})
    merges = {names[row.subject]: (row.deleted_at, row.id) for row in found}
    return [merges[u][1] if u in merges and time <= merges[u][0] else u for u, time in zip(users, times, strict=True)]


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
    of_user = {user: digest(user, None) for user in set(users)}
    of_item = {item: digest(None, item) for item in set(items)}
    wanted = select(*deletions.c["subject", "part", "deleted_at"])
    wanted = wanted.where(among(deletions.c.subject, "subjects"), deletions.c.deleted_at >= min(times))
    found = conn.execute(wanted, {"subjects": [*of_user.values(), *of_item.values()]})
    deleted_at = {(subject, part): time for subject, part, time in found}
    subjects = {subject for subject, _ in deleted_at}

    hits = [(row, (of_item[item], WHOLE)) for row, item in enumerate(items) if subjects and of_item[item] in subjects]
    for row, user in enumerate(users if subjects else ()):
        if (subject := of_user[user]) in subjects:
            hits += [(row, (subject, WHOLE)), *((row, (subject, digest(user, part))) for part in parts(row))]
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
