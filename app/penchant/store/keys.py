"""API keys. Only their digests are stored; a key is 256 random bits, so a fast hash is enough."""

import hashlib
import secrets
import time
from typing import NamedTuple

from sqlalchemy import Connection, func, insert, select, update

from penchant.errors import NotFound
from penchant.schemas.keys import Key, KeyRequest, NewKey, Scope
from penchant.store.database import Database
from penchant.store.sql import Now
from penchant.store.tables import keys, state

# API processes trust what they read about keys for this long. A change waits as long before it is acknowledged, so it
# holds everywhere from then on, and requests need no query of their own.
TRUSTED_SECONDS = 0.25


class Keyring(NamedTuple):
    ever_used: bool
    scopes: dict[str, Scope]  # by digest
    salt: str  # with a key's digest, the secret that signs its tokens


def digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def create(db: Database, request: KeyRequest) -> NewKey:
    key = f"pk_{secrets.token_urlsafe(32)}"
    added = insert(keys).values(digest=digest(key), created_at=Now(), **request.model_dump()).returning(keys)
    row = db.write(lambda conn: conn.execute(added).one())
    time.sleep(TRUSTED_SECONDS)
    return NewKey(**row._mapping, key=key)


def revoke(db: Database, number: int) -> Key:
    revoked = update(keys).where(keys.c.id == number).values(revoked_at=func.coalesce(keys.c.revoked_at, Now()))
    if not (row := db.write(lambda conn: conn.execute(revoked.returning(keys)).first())):
        raise NotFound(f"there is no key {number}")
    time.sleep(TRUSTED_SECONDS)
    return Key(**row._mapping)


def every(conn: Connection) -> list[Key]:
    return [Key(**row._mapping) for row in conn.execute(select(keys).order_by(keys.c.id))]


def keyring(conn: Connection) -> Keyring:
    rows = conn.execute(select(*keys.c["digest", "scope", "revoked_at"])).all()
    return Keyring(
        bool(rows),
        {row.digest: row.scope for row in rows if row.revoked_at is None},
        conn.execute(select(state.c.salt)).scalar_one(),
    )
