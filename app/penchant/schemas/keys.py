"""API keys."""

from typing import Literal

from pydantic import BaseModel, Field

from penchant.schemas.fields import Input, Text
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
