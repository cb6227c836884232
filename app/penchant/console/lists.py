"""The API's lists, with what a page shows beside each entry."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from penchant.store import bulk
from penchant.store.database import Database

PageNumber = Annotated[int, Field(ge=1, le=10**6)]
TemplateRow = Mapping[str, Any]  # an item or a list's entry, with whatever else a template shows beside it


def described(db: Database, entries: Sequence[TemplateRow]) -> list[TemplateRow]:
    """Adds each item's `features`."""
    features = db.peek(bulk.stored, "items", "features", [entry["item"] for entry in entries])
    return [{**entry, "features": features.get(entry["item"], {})} for entry in entries]


def compared(entries: Sequence[TemplateRow], other: Sequence[TemplateRow]) -> list[TemplateRow]:
    """Adds `rise`: how many places higher each item stands than in the other list, or None if it is not there."""
    places = {entry["item"]: place for place, entry in enumerate(other)}
    return [
        {**entry, "rise": places[entry["item"]] - place if entry["item"] in places else None}
        for place, entry in enumerate(entries)
    ]
