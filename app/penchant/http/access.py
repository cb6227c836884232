"""Who may call what."""

import hmac
import ipaddress
import math
import time
from functools import lru_cache
from typing import get_args
from urllib.parse import urlsplit

from fastapi import Request

from penchant.errors import Forbidden, Unauthorized
from penchant.http.tokens import PREFIX, RateLimit, Token
from penchant.schemas.keys import Scope
from penchant.serving.batcher import Batcher
from penchant.settings import Settings
from penchant.store import deletions, keys
from penchant.store.database import Database

_RANK = {scope: rank for rank, scope in enumerate(get_args(Scope))}
_FORWARDING = (b"forwarded", b"x-forwarded-", b"x-real-ip", b"via", b"cf-connecting-ip", b"true-client-ip")


@lru_cache(256)
def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(256)
def _names_loopback(authority: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{authority.decode()}").hostname or "")
    except ValueError:
        return False


def header(request: Request, name: bytes) -> str:
    """The first value, or an empty one. `request.headers` takes several times as long."""
    for sent, value in request.scope["headers"]:
        if sent == name:
            return str(value, "latin-1")
    return ""


def bearer(request: Request) -> str:
    scheme, _, key = header(request, b"authorization").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def require(held: Scope, needed: Scope) -> None:
    if _RANK[held] < _RANK[needed]:
        raise Forbidden(f"this needs a key with the scope `{needed}`, and the key sent has `{held}`")


class Access:
    def __init__(self, settings: Settings, db: Database) -> None:
        self._db = db
        self._admin = keys.digest(settings.admin_key.get_secret_value()) if settings.admin_key else None
        self._keyring, self._trusted_until = keys.Keyring(True, {}, ""), -math.inf
        self._rereads = Batcher(self._reread)
        self.rate_limit, self._departures = RateLimit(), Batcher(self._departed)

    async def scope_of(self, request: Request, sent: str | None = None) -> Scope:
        """What the request may do, by the key whose digest is given, or else by its Authorization header."""
        if sent is None:
            sent = keys.digest(key) if (key := bearer(request)) else ""
        if self._admin and hmac.compare_digest(sent, self._admin):  # with no query, so /metrics works in an outage
            return "admin"
        if time.monotonic() >= self._trusted_until:
            await self._rereads.submit(None)
        if self._is_open:
            self._require_direct(request)
            return "admin"
        if not sent:
            raise Unauthorized("send a key as `Authorization: Bearer KEY`")
        for digest, scope in self._keyring.scopes.items():
            if hmac.compare_digest(sent, digest):
                return scope
        raise Unauthorized("the key is unknown or revoked")

    def is_token(self, sent: str) -> bool:
        return sent.startswith(PREFIX) and keys.digest(sent) != self._admin

    async def issue(self, token: Token, key_digest: str) -> str:
        """Signs it with the key that asks for it."""
        await self._rereads.submit(None)
        return token.signed(self._keyring.salt + ("" if self._is_open else key_digest))

    async def verify(self, sent: str) -> Token:
        """It counts against the user's rate."""
        if time.monotonic() >= self._trusted_until:
            await self._rereads.submit(None)
        issuers = (
            [""]
            if self._is_open
            else [
                *filter(None, [self._admin]),
                *(key for key, scope in self._keyring.scopes.items() if scope != "read"),
            ]
        )
        token = Token.verified(sent, (self._keyring.salt + issuer for issuer in issuers))
        self.rate_limit.charge(token.user, 1)
        return token

    async def require_user(self, token: Token) -> None:
        if await self._departures.submit(token):
            raise Unauthorized("the token's user has been deleted, or merged into another")

    @property
    def _is_open(self) -> bool:
        return not (self._admin or self._keyring.ever_used)

    def _departed(self, tokens: list[Token]) -> list[bool]:
        return self._db.peek(deletions.departed, [one.user for one in tokens], [one.issued_at for one in tokens])

    def _reread(self, requests: list[None]) -> list[None]:
        started = time.monotonic()
        self._keyring, self._trusted_until = self._db.peek(keys.keyring), started + keys.TRUSTED_SECONDS
        return requests

    @staticmethod
    def _require_direct(request: Request) -> None:
        """Without keys, neither a proxy nor a web page may pass a stranger's request on."""
        headers = dict(request.scope["headers"])
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if not (request.client and is_loopback(request.client.host)):
            cause = "it comes from another machine"
        elif not _names_loopback(host):
            cause = "its Host header is not this machine's loopback address"
        elif origin not in (None, b"http://" + host):
            cause = "it comes from another site's page (Origin)"
        elif any(name.startswith(_FORWARDING) for name in headers):
            cause = "it was forwarded by a proxy"
        else:
            return
        raise Forbidden(f"no key is configured, and the request is refused because {cause}; set PENCHANT_ADMIN_KEY")
