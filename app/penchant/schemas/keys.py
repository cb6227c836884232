"""API keys, and tokens for browsers."""

from typing import Literal

from pydantic import BaseModel, Field

from penchant import limits
from penchant.schemas.fields import Id, Input, Text
from penchant.schemas.training import Instant

Scope = Literal["read", "write", "admin"]


class KeyRequest(Input):
    scope: Scope
    name: Text = Field("", examples=["storefront"])


class Key(BaseModel):
    id: int
    name: str
    scope: Scope
    created_at: Instant
    revoked_at: Instant | None


class NewKey(Key):
    key: str = Field(description="Shown this once.")


class Keys(BaseModel):
    keys: list[Key]


class TokenRequest(Input):
    user: Id = Field(examples=["ada"])
    seconds: int = Field(3600, ge=1, le=limits.TOKEN_SECONDS)


class NewToken(BaseModel):
    token: str
    user: str
    expires_at: Instant
