"""The console's sign-ins. A token stands for a key, and so stops working when that key is revoked."""

import secrets

from sqlalchemy import Connection, delete, insert, select

from penchant import clock
from penchant.store import keys
from penchant.store.sql import Now
from penchant.store.tables import sign_ins

SECONDS = 12 * 3600


def begin(conn: Connection, key_digest: str) -> str:
    """The new token. Only its digest is stored."""
    token = secrets.token_urlsafe(32)
    conn.execute(delete(sign_ins).where(sign_ins.c.expires_at <= Now()))
    until = Now() + SECONDS * clock.SECOND
    conn.execute(insert(sign_ins).values(digest=keys.digest(token), key_digest=key_digest, expires_at=until))
    return token


def key_digest(conn: Connection, token: str) -> str | None:
    current = sign_ins.c.digest == keys.digest(token), sign_ins.c.expires_at > Now()
    found: str | None = conn.scalar(select(sign_ins.c.key_digest).where(*current))
    return found


def end(conn: Connection, token: str) -> None:
    conn.execute(delete(sign_ins).where(sign_ins.c.digest == keys.digest(token)))
