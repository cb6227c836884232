"""Items and users, with their features."""

from typing import Annotated

from pydantic import BaseModel, Field, StrictBool

from penchant import limits
from penchant.schemas.fields import Feature, Features, FeatureValue, Id, Input, Page, Text

FeatureChanges = Annotated[
    dict[Id, Feature | None],
    Field(
        max_length=limits.FEATURES,
        description="Merged into the stored features. A null removes one.",
        examples=[{"year": 1979}],
    ),
]


class NewItem(Input):
    item: Id = Field(examples=["alien"])
    title: Text | None = Field(None, examples=["Alien"])
    features: Features = Field({}, examples=[{"genre": ["Horror", "Sci-Fi"], "year": 1979}])
    hidden: StrictBool = False


class ItemChange(Input):
    title: Text | None = None
    features: FeatureChanges = {}
    hidden: StrictBool = False


class Item(BaseModel):
    item: str
    title: str | None
    features: dict[str, FeatureValue]
    hidden: bool


class ItemsQuery(Page):
    q: Text | None = Field(None, description="Words of a title, in any order and letter case.")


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
