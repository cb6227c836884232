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
from penchant.schemas.keys import Scope
from penchant.serving.batcher import Batcher
from penchant.settings import Settings
from penchant.store import keys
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


def require(held: Scope, needed: Scope) -> None:
    if _RANK[held] < _RANK[needed]:
        raise Forbidden(f"this needs a key with the scope `{needed}`, and the key sent has `{held}`")


class Access:
    def __init__(self, settings: Settings, db: Database) -> None:
        self._db = db
        self._admin = settings.admin_key and keys.digest(settings.admin_key.get_secret_value())
        self._keyring, self._trusted_until = keys.Keyring(True, {}), -math.inf
        self._rereads = Batcher(self._reread)

    async def scope_of(self, request: Request, sent: str | None = None) -> Scope:
        """What the request may do, by the key whose digest is given, or else by its Authorization header."""
        if sent is None:
            scheme, _, key = header(request, b"authorization").partition(" ")
            sent = keys.digest(key.strip()) if scheme.lower() == "bearer" else ""
        if self._admin and hmac.compare_digest(sent, self._admin):  # with no query, so /metrics works in an outage
            return "admin"
        if time.monotonic() >= self._trusted_until:
            await self._rereads.submit(None)
        if not (self._admin or self._keyring.ever_used):
            self._require_direct(request)
            return "admin"
        if not sent:
            raise Unauthorized("send a key as `Authorization: Bearer KEY`")
        for digest, scope in self._keyring.scopes.items():
            if hmac.compare_digest(sent, digest):
                return scope
        raise Unauthorized("the key is unknown or revoked")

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
