"""How alike two items are, by their rating factors and by their features."""

from collections.abc import Callable

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.rating.model import FACTORS, RatingModel, UserInContext
from penchant_models.retrieval.content import Content

_ONE = np.ones((1, 1), np.float32)


def direction(model: RatingModel, items: Indices) -> Floats:
    """The mean of the items' factors, each scaled to unit length."""
    rows = model.rows(items)
    rows[:, : FACTORS.start] = 0
    return np.asarray((rows / _lengths(rows)[:, None]).mean(axis=0))


def by_factors(model: RatingModel, items: Indices) -> Callable[[Floats], Floats]:
    """Each item's mean cosine with the items that make up a direction, or 0 where that is negative."""
    lengths = _lengths(model.rows(items))
    return lambda towards: (model.scores(UserInContext(towards, 0.0), items) / lengths).clip(0)


def by_features(content: Content, item: int, items: Indices) -> Floats:
    return content.match(np.array([item], np.int32), _ONE, items)


def by_both(content: Content, model: RatingModel, items: Indices) -> Callable[[int], Floats]:
    cosines = by_factors(model, items)

    def alike(item: int) -> Floats:
        factors = cosines(direction(model, np.array([item], np.int32)))
        return (factors + by_features(content, item, items)) / 2 if content else factors

    return alike


def _lengths(rows: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.square(rows[:, FACTORS]).sum(axis=1)) + np.float32(1e-9)
    return lengths
