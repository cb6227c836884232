"""Requests for predictions and lists, and their answers."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, StrictBool, model_validator

from penchant import limits
from penchant.schemas.events import EventType
from penchant.schemas.fields import Context, Features, FeatureValue, Id, Input, Name, Number, Serial
from penchant.schemas.filters import Boost, Where, WhereTerms, listed
from penchant.schemas.ratings import Pair
from penchant.schemas.rules import Caps, CapTerms, Names, NameTerms, Pins, PinTerms
from penchant_models.config import Algorithm, Order, Window

Source = Literal["personal", "features", "popular", "explore", "pinned"]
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
    pin: Pins = Field(default_factory=list)
    max_per: Caps = Field(default_factory=dict, description="By feature: how many items may share one value of it.")
    fields: Names = Field(default_factory=list, description="The features to give with each item.")
    cursor: str | None = Field(None, max_length=limits.URL_BYTES, description="The `next_cursor` of the page before.")
    scenario: Name | None = Field(None, description="Saved options. The list is then recorded as shown.")

    @property
    def wheres(self) -> list[Where]:
        """An item must meet them all."""
        return [self.where] if self.where else []

    @model_validator(mode="after")
    def _one_way_to_page(self) -> Self:
        if self.cursor and self.offset:
            raise ValueError("`cursor` cannot be combined with `offset`")
        return self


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
        rules = any(
            (self.wheres, self.offset, self.cursor, self.pin, self.max_per, self.diversity, self.explore, self.explain)
        )
        return self.order == "score" and self.min_rating is None and not rules


class ListQuery(ListOptions):
    where: WhereTerms = Field(default_factory=dict, description="`genre:Comedy`, `genre!=Horror` or `year>=1990`.")
    pin: PinTerms = Field(default_factory=list, description="`ITEM:POSITION`.")
    max_per: CapTerms = Field(default_factory=dict, description="`brand:2`.")
    fields: NameTerms = Field(default_factory=list, description="`price,image`.")


By = Annotated[EventType | None, Field(description="A type of event, such as `purchase`, or `content`.")]


class SimilarQuery(ListQuery):
    by: By = None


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


class BodyOptions(RankingOptions):
    """With those that no query can spell."""

    context: Context = Field(default_factory=dict)
    candidates: Ids | None = None
    boost: list[Boost] = Field(default_factory=list, max_length=limits.BOOSTS, fail_fast=True)
    group: Literal["average", "least_misery"] = Field("average", description="How the `users` are weighed.")

    def check_similar(self, asked: str) -> None:
        if self.order != "score" or self.explain:
            raise ValueError(f"{asked} cannot be combined with `{'explain' if self.explain else 'order'}`")


class RecommendRequest(BodyOptions, WhatIf):
    users: list[Id] | None = Field(None, min_length=1, max_length=limits.GROUP)

    @model_validator(mode="after")
    def _one_audience(self) -> Self:
        if self.users and (self.user or self.adds_anything or self.explain):
            raise ValueError("`users` cannot be combined with `user`, `ratings`, `events`, `features` or `explain`")
        return self


Cart = Annotated[list[Id], Field(min_length=1, max_length=limits.CART, fail_fast=True)]


class SimilarRequest(BodyOptions, WhatIf):
    items: Cart = Field(examples=[["alien"]])
    by: By = None

    @model_validator(mode="after")
    def _by_similarity(self) -> Self:
        self.check_similar("`items`")
        return self


class Row(BodyOptions):
    similar_to: Annotated[Cart, BeforeValidator(listed, json_schema_input_type=str | int | list[str | int])] | None = (
        None
    )
    because: bool = Field(False, description="What goes with an item that the user has liked, which the answer names.")
    by: By = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.version or self.algorithm:
            raise ValueError("`version` and `algorithm` are for the whole page, and not for a row")
        if self.similar_to and self.because:
            raise ValueError("`similar_to` cannot be combined with `because`")
        if self.similar_to or self.because:
            self.check_similar("`because`" if self.because else "`similar_to`")
        elif self.by:
            raise ValueError("`by` needs `similar_to` or `because`")
        return self


class PageRequest(ModelChoice, WhatIf):
    rows: list[Row] = Field(
        min_length=1, max_length=limits.PAGE_ROWS, fail_fast=True, examples=[[{}, {"because": True}]]
    )

    @model_validator(mode="after")
    def _pinned_once(self) -> Self:
        pinned = Counter(pin.item for row in self.rows for pin in row.pin)
        if pinned.total() > len(pinned):
            raise ValueError(f"`pin`: the item {pinned.most_common(1)[0][0]!r} is pinned in two rows")
        return self


class Liked(BaseModel):
    item: str
    title: str | None
    rating: float | None = Field(description="The user's rating of it, if they gave one.")
    type: str | None = Field(None, description="Or else the type of their event on it.")


class Reason(Liked):
    weight: float = Field(description="How far the score would drop without their actions on it.")
    content: bool = Field(False, description="Whether the link is the two items' content, more than their users.")


class Entry(BaseModel):
    item: str
    title: str | None
    score: float
    rating: float | None = Field(description="The predicted rating; null without a rating model.")
    source: Source
    features: dict[str, FeatureValue] | None = Field(None, exclude_if=lambda features: features is None)
    because: list[Reason] | None = Field(None, exclude_if=lambda reasons: reasons is None)


class Listing(BaseModel):
    model_version: int | None
    items: list[Entry]
    next_cursor: str | None = Field(None, description="Null once the list has run out.")
    list_id: str | None = Field(None, description="With `scenario`.", exclude_if=lambda given: given is None)
    arm: str | None = Field(None, description="Under an experiment.", exclude_if=lambda given: given is None)


class Recommendations(Listing):
    user: str | None


class RowAnswer(Recommendations):
    because: Liked | None = Field(None, description="In a `because` row: the item, or null if the user has none.")


class PageAnswer(BaseModel):
    rows: list[RowAnswer]


class Neighbours(Listing):
    item: str
