"""Items and users, with their features."""

from functools import partial
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, StrictBool

from penchant import limits
from penchant.schemas.fields import Feature, Features, FeatureValue, Id, Input, Page, Text, check_text

FeatureChanges = Annotated[
    dict[Id, Feature | None],
    Field(
        max_length=limits.FEATURES,
        description="Merged into the stored features. A null removes one.",
        examples=[{"year": 1979}],
    ),
]


def _has_direction(embedding: list[float]) -> list[float]:
    if not any(embedding):
        raise ValueError("is all zeros, which is like nothing; send null for an item that has no embedding")
    return embedding


Description = Annotated[
    str,
    AfterValidator(partial(check_text, most=limits.DESCRIPTION_BYTES)),
    Field(description="Plain text or HTML. Its words count, and its markup does not."),
]
Embedding = Annotated[
    list[Annotated[float, Field(strict=True)]],
    Field(min_length=1, max_length=limits.EMBEDDING, fail_fast=True, description="Of one length for all items."),
    AfterValidator(_has_direction),
]


class NewItem(Input):
    item: Id = Field(examples=["alien"])
    title: Text | None = Field(None, examples=["Alien"])
    description: Description | None = None
    features: Features = Field({}, examples=[{"genre": ["Horror", "Sci-Fi"], "year": 1979}])
    embedding: Embedding | None = None
    hidden: StrictBool = False


class ItemChange(Input):
    title: Text | None = None
    description: Description | None = None
    features: FeatureChanges = {}
    embedding: Embedding | None = None
    hidden: StrictBool = False


class Item(BaseModel):
    item: str
    title: str | None
    features: dict[str, FeatureValue]
    hidden: bool
    description: str | None = Field(None, exclude_if=lambda text: text is None)
    embedding: list[float] | None = Field(None, exclude_if=lambda vector: vector is None)


class ItemsQuery(Page):
    q: Text | None = Field(None, description="Words of a title, whatever their order, case, accents or punctuation.")
    hidden: bool | None = Field(None, description="Only the hidden items, or only the others.")


class Items(BaseModel):
    items: list[Item]
    next_cursor: str | None


class ItemRemoval(Input):
    purge: bool = Field(False, description="Delete the item's ratings and events too.")


class NewUser(Input):
    user: Id = Field(examples=["ada"])
    features: Features = Field({}, examples=[{"country": "NZ"}])


class UserChange(Input):
    features: FeatureChanges = {}


class User(BaseModel):
    user: str
    features: dict[str, FeatureValue]
    ratings: int
    events: int = Field(0, exclude_if=lambda count: not count)


class Users(BaseModel):
    users: list[User]
    next_cursor: str | None
