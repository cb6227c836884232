"""Events: views, purchases and whatever else a user does to an item."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, PlainValidator

from penchant import limits
from penchant.schemas.fields import FLOAT32_MAX, FeatureValue, Id, Input, Page, Timestamp, check_id, check_text
from penchant.schemas.ratings import Rating

DISMISS = "dismiss"
# These may be named before any event has had them.
USUAL_TYPES = {"view", "click", "cart", "purchase", "like", "favourite", "favorite", "share", "play", "read"}


def check_type(value: object) -> str:
    """The one spelling of a type's name."""
    return check_text(check_id(check_id(value).strip().lower()), limits.TYPE_BYTES)


_TypeInput = Annotated[str, Field(min_length=1, max_length=limits.TYPE_BYTES)] | int
EventType = Annotated[str, PlainValidator(check_type, json_schema_input_type=_TypeInput)]


class NewEvent(Input):
    user: Id = Field(examples=["ada"])
    item: Id = Field(examples=["alien"])
    type: EventType = Field(description="Any short name, in any letter case.", examples=["view"])
    timestamp: Timestamp | None = Field(None, description="ISO 8601, or Unix seconds or milliseconds. Default: now.")
    value: float | None = Field(None, strict=True, ge=-FLOAT32_MAX, le=FLOAT32_MAX, description="Money or seconds.")
    list_id: Id | None = Field(None, description="The list in which the user saw the item.")


class Event(BaseModel):
    user: str
    item: str
    type: str
    timestamp: datetime
    value: float | None
    list_id: str | None


class EventsQuery(Page):
    user: Id | None = None
    item: Id | None = None
    type: EventType | None = None


class Events(BaseModel):
    events: list[Event]
    next_cursor: str | None


class Person(Input):
    user: Id


class EventsRemoval(Person):
    item: Id | None = None
    type: EventType | None = None


class Merge(Input):
    visitor: Id = Field(alias="from", examples=["cookie-4f2a"])
    into: Id = Field(examples=["ada"])


class Moved(BaseModel):
    """What the visitor had."""

    ratings: int = 0
    events: int = 0


class ShownList(BaseModel):
    list_id: str
    scenario: str
    shown_at: datetime
    items: list[str]


class PersonalData(BaseModel):
    user: str
    features: dict[str, FeatureValue]
    ratings: list[Rating]
    events: list[Event]
    lists: list[ShownList] = Field(
        [], description="What scenarios have shown them.", exclude_if=lambda lists: not lists
    )
    arms: dict[str, str] = Field({}, description="By experiment.", exclude_if=lambda arms: not arms)
