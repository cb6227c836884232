"""Tokens that are good for one user, for browsers and apps. They are signed, and nothing is stored."""

import base64
import hmac
import time
from collections.abc import Iterable
from typing import NamedTuple, Self

from cachetools import TTLCache
from pydantic_core import from_json, to_json

from penchant import clock, limits
from penchant.errors import Busy, Unauthorized

PREFIX = "pt_"
METERED_USERS = 200_000  # at one time, which bounds the memory


class Token(NamedTuple):
    user: str
    issued_at: int
    expires_at: int

    def signed(self, secret: str) -> str:
        claims = PREFIX + _spelled(to_json(self))
        return f"{claims}.{_signature(claims, secret)}"

    @classmethod
    def verified(cls, text: str, secrets: Iterable[str]) -> Self:
        """There is a secret for each key that may issue tokens."""
        claims, _, sent = text.rpartition(".")
        if not any(hmac.compare_digest(sent.encode(), _signature(claims, secret).encode()) for secret in secrets):
            raise Unauthorized("the token is not valid, or the key that made it has been revoked")
        token = cls(*from_json(base64.urlsafe_b64decode(claims.removeprefix(PREFIX) + "==")))
        if clock.now() >= token.expires_at:
            raise Unauthorized("the token has expired")
        return token


class RateLimit:
    """A token bucket for each user, kept as the time at which it will be full again. For the event loop alone."""

    def __init__(self) -> None:
        self._full_at: TTLCache[str, float] = TTLCache(METERED_USERS, limits.TOKEN_BURST / limits.TOKEN_RATE)

    def charge(self, user: str, cost: int) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(user, now), now) + cost / limits.TOKEN_RATE
        if full_at - now > limits.TOKEN_BURST / limits.TOKEN_RATE + 1e-6:
            rate = f"{limits.TOKEN_RATE} lists or rows a second, and {limits.TOKEN_BURST} at once"
            raise Busy(f"a user's tokens are limited to {rate}")
        self._full_at[user] = full_at


def _signature(claims: str, secret: str) -> str:
    return _spelled(hmac.digest(secret.encode(), claims.encode(), "sha256"))


def _spelled(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()
