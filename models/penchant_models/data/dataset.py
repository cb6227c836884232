"""The input of a training run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data.actions import Actions
from penchant_models.data.ids import IdMap
from penchant_models.data.ratings import Features, Ratings, Scale
from penchant_models.rating_keys import context_key, newest, parse_context

MOST_TYPES = 100  # a type's number is one byte


class Row(NamedTuple):
    """One rating, by external ids. A plain tuple with the first three fields or more does as well."""

    user: str
    item: str
    rating: float
    timestamp: float = 0.0  # Unix seconds
    context: Features = {}


class Event(NamedTuple):
    """A view, a purchase or the like, by external ids. A plain tuple does as well."""

    user: str
    item: str
    type: str
    timestamp: float = 0.0  # Unix seconds


class Description(NamedTuple):
    """What an item has beside its features."""

    title: str | None = None
    text: str | None = None  # which may be HTML
    embedding: ArrayLike | None = None  # of one length for all items


@dataclass(frozen=True)
class Dataset:
    """What a training run sees. It holds no user ids, and every item in it has a rating or an event."""

    ratings: Ratings
    items: IdMap
    item_features: Sequence[Features]  # one entry per item
    scale: Scale
    events: Actions | None = None  # of the same users as the ratings
    event_types: Sequence[str] = ()  # the names of the events' types 1, 2, …
    goal: Sequence[str] = ()  # the types that lists should lead to; if empty, all of them and good ratings
    descriptions: Sequence[Description] = ()  # one entry per item, or none at all

    @classmethod
    def from_rows(
        cls,
        rows: Iterable[Sequence[Any]] = (),
        scale: tuple[float, float] | None = None,
        user_features: Mapping[str, Features] | None = None,
        item_features: Mapping[str, Features] | None = None,
        *,
        events: Iterable[Sequence[Any]] = (),
        goal: Sequence[str] = (),
        descriptions: Mapping[str, Description] | None = None,
    ) -> Self:
        """From `Row`s and `Event`s. The newest rating of a user, item and context counts.

        The scale defaults to the ratings' range.
        """
        given, done = [Row(*fields) for fields in rows], [Event(*fields) for fields in events]
        rating_keys = [(str(row.user), str(row.item), context_key(row.context)) for row in given]
        kept = {key: given[at] for key, at in newest(rating_keys, [row.timestamp for row in given]).items()}
        values = np.array([row.rating for row in kept.values()], np.float64)
        if not (len(values) or done) or not np.isfinite(values).all():
            raise ValueError("ratings must be finite numbers, and there must be at least one rating or event")
        low, high = scale or ((values.min(), values.max()) if len(values) else (0, 1))
        if ((values < low) | (values > high)).any():
            raise ValueError(f"a rating lies outside the scale {low:g} to {high:g}")
        raters, rated, keys = ([key[at] for key in kept] for at in range(3))
        doers, objects, kinds = ([str(event[at]) for event in done] for at in range(3))
        users, items, types = (IdMap(dict.fromkeys(ids)) for ids in (raters + doers, rated + objects, kinds))
        if len(types) > MOST_TYPES:
            raise ValueError(f"there are {len(types)} types of event, and at most {MOST_TYPES} can be told apart")
        contexts = IdMap(dict.fromkeys((context_key({}), *keys)))
        ratings = Ratings.from_columns(
            users.find(raters),
            items.find(rated),
            values,
            [round(row.timestamp * 1e6) for row in kept.values()],
            [(user_features or {}).get(user, {}) for user in users.ids],
            contexts.find(keys),
            [parse_context(key) for key in contexts.ids],
        )
        times = [round(event.timestamp * 1e6) for event in done]
        actions = Actions.of_events(users.find(doers), items.find(objects), types.find(kinds) + 1, times, len(users))
        features = [(item_features or {}).get(item, {}) for item in items.ids]
        described = [descriptions.get(item, Description()) for item in items.ids] if descriptions else []
        return cls(ratings, items, features, Scale(float(low), float(high)), actions, types.ids, tuple(goal), described)
