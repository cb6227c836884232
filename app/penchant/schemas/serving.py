"""Requests for predictions and lists, and their answers."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, StrictBool, model_validator

from penchant import limits
from penchant.schemas.events import EventType
from penchant.schemas.fields import Context, Features, Id, Input, Number, Serial
from penchant.schemas.filters import Boost, Where, WhereTerms
from penchant.schemas.ratings import Pair
from penchant_models.config import Algorithm, Order, Window

Source = Literal["personal", "features", "popular", "explore"]
Ids = Annotated[list[Id], Field(max_length=limits.BATCH, fail_fast=True)]


def _flag_or_types(given: Any) -> Any:
    """A query spells them as `repeats=true`, `repeats=view,cart` or `repeats=view&repeats=cart`."""
    words = [given] if isinstance(given, str) else given
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        return given
    spelled = ",".join(words)
    return {"true": True, "false": False}.get(spelled.lower(), spelled.split(",") if spelled else [])


_Types = Annotated[list[EventType], Field(max_length=limits.EVENT_TYPES, fail_fast=True)]
Repeats = Annotated[StrictBool | _Types, BeforeValidator(_flag_or_types)]


class ModelChoice(Input):
    version: Serial | None = Field(None, description="A kept version to answer in place of the live one.")
    algorithm: Algorithm | None = Field(None, description="Another of the version's models than its best.")


class PredictQuery(Pair, ModelChoice):
    pass


class PairInContext(Pair):
    context: Context | None = None


class Prediction(BaseModel):
    user: str
    item: str
    rating: float
    low: float = Field(description="With `high`, an 80% interval for the real rating.")
    high: float
    source: Source


class OnePrediction(Prediction):
    model_version: int | None


class Predictions(BaseModel):
    model_version: int | None
    predictions: list[Prediction]


class ListOptions(ModelChoice):
    n: int = Field(10, ge=1, le=limits.LIST_LENGTH)
    offset: int = Field(0, ge=0, le=limits.LIST_OFFSET)
    exclude: Ids = Field(default_factory=list)
    where: Where = Field(default_factory=dict)


class RankingOptions(ListOptions):
    include_rated: bool = False
    repeats: Repeats = Field(False, description="Whether items with events may come back: all, or for these types.")
    min_rating: float | None = Field(None, ge=-limits.RATING_MAGNITUDE, le=limits.RATING_MAGNITUDE)
    order: Order = "score"
    window: Window = Field("day", description="For `order=trending`: how far back actions count.")
    diversity: float = Field(0, ge=0, le=1)
    explore: float = Field(0, ge=0, le=1, description="The share of places for little-seen items that suit the user.")
    explain: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it asks for a first page by score alone."""
        rules = self.where or self.offset or self.diversity or self.explore or self.explain
        return self.order == "score" and self.min_rating is None and not rules


class ListQuery(ListOptions):
    where: WhereTerms = Field(default_factory=dict, description="`genre:Comedy`, `genre!=Horror` or `year>=1990`.")


class RecommendQuery(ListQuery, RankingOptions):
    pass


class ItemRating(Input):
    item: Id
    rating: Number


class ItemEvent(Input):
    item: Id
    type: EventType


class WhatIf(Input):
    """A stored user or a visitor, with what to add to them for this one answer."""

    user: Id | None = Field(None, examples=["ada"])
    ratings: list[ItemRating] = Field(
        default_factory=list, max_length=limits.BATCH, fail_fast=True, description="Not stored."
    )
    events: list[ItemEvent] = Field(
        default_factory=list, max_length=limits.RECENT_EVENTS, fail_fast=True, description="Oldest first. Not stored."
    )
    features: Features = Field(default_factory=dict, description="The user's features. Not stored.")

    @property
    def adds_anything(self) -> bool:
        return bool(self.ratings or self.events or self.features)


class OnboardRequest(ListOptions, WhatIf):
    pass


class RecommendRequest(RankingOptions, WhatIf):
    users: list[Id] | None = Field(None, min_length=1, max_length=limits.GROUP)
    group: Literal["average", "least_misery"] = "average"
    context: Context = Field(default_factory=dict)
    candidates: Ids | None = None
    boost: list[Boost] = Field(default_factory=list, max_length=limits.BOOSTS, fail_fast=True)

    @model_validator(mode="after")
    def _one_audience(self) -> Self:
        if self.users and (self.user or self.adds_anything or self.explain):
            raise ValueError("`users` cannot be combined with `user`, `ratings`, `events`, `features` or `explain`")
        return self


class Reason(BaseModel):
    item: str
    title: str | None
    rating: float | None = Field(description="The user's rating of it, if they gave one.")
    type: str | None = Field(None, description="Or else the type of their event on it.")
    weight: float = Field(description="How far the score would drop without their actions on it.")
    content: bool = Field(False, description="Whether the link is the two items' content, more than their users.")


class Entry(BaseModel):
    item: str
    title: str | None
    score: float
    rating: float | None = Field(description="The predicted rating; null without a rating model.")
    source: Source
    because: list[Reason] | None = Field(None, exclude_if=lambda reasons: reasons is None)


class Recommendations(BaseModel):
    user: str | None
    model_version: int | None
    items: list[Entry]


class Neighbours(BaseModel):
    item: str
    model_version: int | None
    items: list[Entry]
