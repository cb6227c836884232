"""Ratings, and the scale that they lie on."""

from datetime import datetime

from pydantic import BaseModel, Field

from penchant.schemas.fields import Context, Id, Input, Number, Page, ScalarValue, Timestamp


class NewRating(Input):
    user: Id = Field(examples=["ada"])
    item: Id = Field(examples=["alien"])
    rating: Number = Field(examples=[5])
    timestamp: Timestamp | None = Field(None, description="ISO 8601, or Unix seconds or milliseconds. Default: now.")
    context: Context | None = None


class WriteOptions(Input):
    restore: bool = Field(False, description="Also store the rows that are older than their deletion.")


class Rating(BaseModel):
    user: str
    item: str
    rating: float
    timestamp: datetime
    context: dict[str, ScalarValue]


class RatingsQuery(Page):
    user: Id | None = None
    item: Id | None = None


class Ratings(BaseModel):
    ratings: list[Rating]
    next_cursor: str | None


class Pair(Input):
    user: Id
    item: Id
