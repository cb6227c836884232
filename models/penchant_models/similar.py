"""Items like a given one."""

import numpy as np

from penchant_models import lists
from penchant_models.data import POPULAR, Ratings
from penchant_models.fitted import FACTORS, RatingModel
from penchant_models.lists import Query, Ranked
from penchant_models.ranker import Ranker


def similar_to(ranker: Ranker, model: RatingModel, item: int, query: Query) -> Ranked:
    own = np.array([item], np.int32)
    items = lists.eligible(model, query, [own])
    nobody = model.fold_in(Ratings.from_columns([], [], [], [], [{}]))
    scores = model.rows(items)[:, FACTORS] @ model.rows(own)[0, FACTORS]
    return lists.page(items, scores, model.rate(model.line(nobody.vectors[0]), items)[0], POPULAR, query)
