"""The settings that are stored with the data, and that every process follows."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from penchant import limits
from penchant.schemas.events import DISMISS, EventType
from penchant.schemas.fields import Input, Number


def _check_goal(kind: str) -> str:
    if kind == DISMISS:
        raise ValueError(f"`{DISMISS}` cannot be a goal")
    return kind


Goal = Annotated[
    list[Annotated[EventType, AfterValidator(_check_goal)]], Field(max_length=limits.EVENT_TYPES + 1, fail_fast=True)
]


class SettingsChange(Input):
    rating_min: Number | None = None
    rating_max: Number | None = Field(None, examples=[10])
    goal: Goal | None = Field(None, description="An empty list restores the default.", examples=[["purchase"]])


class StoredSettings(BaseModel):
    rating_min: float
    rating_max: float
    goal: list[str] = Field(description="The types that lists should lead to. If empty, all of them and good ratings.")
