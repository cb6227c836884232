"""Which of a user's own ratings put an item on their list."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from penchant_models import lists
from penchant_models.data import Indices
from penchant_models.fitted import RatingModel
from penchant_models.lists import Query, Taste
from penchant_models.ranker import Ranker


class Reason(NamedTuple):
    item: int
    rating: float
    weight: float


def explain(ranker: Ranker, model: RatingModel, taste: Taste, items: Indices, query: Query) -> list[list[Reason]]:
    query = replace(query, n=len(items), offset=0, candidates=items, min_rating=None)

    def scores(one: Taste) -> dict[int, float]:
        ranked = lists.top(ranker, model, [one], query)
        return dict(zip(ranked.items.tolist(), ranked.scores.tolist(), strict=True))

    whole, ratings = scores(taste), taste.ratings
    reasons: dict[int, list[Reason]] = {item: [] for item in items.tolist()}
    for row in np.argsort(-ratings.values)[:20]:
        without = scores(lists.taste(ranker, model, ratings.where(ratings.items != ratings.items[row])))
        for item, score in whole.items():
            if score > without[item]:
                reasons[item].append(Reason(int(ratings.items[row]), float(ratings.values[row]), score - without[item]))
    return [sorted(found, key=lambda reason: -reason.weight)[:3] for found in reasons.values()]
