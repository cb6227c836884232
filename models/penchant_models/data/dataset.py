"""The input of a training run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from penchant_models.data.ids import IdMap
from penchant_models.data.ratings import Features, Ratings, Scale
from penchant_models.rating_keys import context_key, newest, parse_context


class Row(NamedTuple):
    """One rating, by external ids. A plain tuple with the first three fields or more does as well."""

    user: str
    item: str
    rating: float
    timestamp: float = 0.0  # Unix seconds
    context: Features = {}


@dataclass(frozen=True)
class Dataset:
    """What a training run sees. It holds no user ids, and every item in it has a rating."""

    ratings: Ratings
    items: IdMap
    item_features: Sequence[Features]  # one entry per item
    scale: Scale

    @classmethod
    def from_rows(
        cls,
        rows: Iterable[Sequence[Any]],
        scale: tuple[float, float] | None = None,
        user_features: Mapping[str, Features] | None = None,
        item_features: Mapping[str, Features] | None = None,
    ) -> Self:
        """From `Row`s. The newest rating of a user, item and context counts. The scale defaults to their range."""
        given = [Row(*fields) for fields in rows]
        rating_keys = [(str(row.user), str(row.item), context_key(row.context)) for row in given]
        kept = {key: given[at] for key, at in newest(rating_keys, [row.timestamp for row in given]).items()}
        values = np.array([row.rating for row in kept.values()], np.float64)
        if not len(values) or not np.isfinite(values).all():
            raise ValueError("ratings must be finite numbers, and there must be at least one")
        low, high = scale or (values.min(), values.max())
        if values.min() < low or values.max() > high:
            raise ValueError(f"a rating lies outside the scale {low:g} to {high:g}")
        user_ids, item_ids, keys = zip(*kept, strict=True)
        users, items = IdMap(dict.fromkeys(user_ids)), IdMap(dict.fromkeys(item_ids))
        contexts = IdMap(dict.fromkeys((context_key({}), *keys)))
        ratings = Ratings.from_columns(
            users.find(user_ids),
            items.find(item_ids),
            values,
            [round(row.timestamp * 1e6) for row in kept.values()],
            [(user_features or {}).get(user, {}) for user in users.ids],
            contexts.find(keys),
            [parse_context(key) for key in contexts.ids],
        )
        features = [(item_features or {}).get(item, {}) for item in items.ids]
        return cls(ratings, items, features, Scale(float(low), float(high)))
