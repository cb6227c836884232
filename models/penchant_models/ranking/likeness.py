"""How alike two items are, by their rating factors and by their features."""

from collections.abc import Callable

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.fitted import FACTORS, Line, RatingModel
from penchant_models.ranking.content import Content

_ONE = np.ones(1, np.float32)


def by_factors(model: RatingModel, items: Indices) -> Callable[[int], Floats]:
    """The cosine of each item's factors with those of one other item, or 0 where it is negative."""
    lengths = _lengths(model.rows(items))

    def cosines(item: int) -> Floats:
        row = model.rows(np.array([item], np.int32))
        row[:, : FACTORS.start] = 0
        return (model.scores(Line(row[0] / _lengths(row), 0.0), items) / lengths).clip(0, 1)

    return cosines


def by_features(content: Content, item: int, items: Indices) -> Floats:
    return content.match(np.array([item], np.int32), _ONE, items)


def by_both(content: Content, model: RatingModel, items: Indices) -> Callable[[int], Floats]:
    factors = by_factors(model, items)
    return (lambda item: (factors(item) + by_features(content, item, items)) / 2) if content else factors


def _lengths(rows: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.square(rows[:, FACTORS]).sum(axis=1)) + np.float32(1e-9)
    return lengths
