"""Items like a given one.

    similarity_j = (t² weights_j + (1 − t) floor_j) / users_j^¼
                   × exp(BY_FEATURES (2 − t) (features_j − 1)) × exp(BY_FACTORS t (factors_j − 1))

`features` and `factors` are the cosines of the two items' features and of their learned vectors, and the floor rises
gently with popularity. The trust t grows with the item's users, so features decide for a rare or a new item.
"""

from dataclasses import replace

import numpy as np

from penchant_models.data import Floats, Indices, Ratings
from penchant_models.kernels.affinity import AFTER, BEFORE, MATRICES, REGRESSION, TOGETHER
from penchant_models.lists import pipeline
from penchant_models.ranking import ItemFilter, Query, Ranked, Ranker, Scorer, scoring, similarity
from penchant_models.ranking.top_k import Shortlist, best
from penchant_models.rating.model import FEATURES, PERSONAL, RatingModel

BY_FEATURES, BY_FACTORS = 3.0, 1.5  # more favours items of the same kind over those with the same users
TRUSTED = 5  # users at which trust is a half: more leaves rare items to their features for longer
_MIX = np.zeros((1, MATRICES), np.float32)
_MIX[0, [REGRESSION, TOGETHER, AFTER, BEFORE]] = 1, 1, 0.3, 0.3
_NOBODY = Ratings.from_columns([], [], [], [], [{}])


def similar_to(ranker: Ranker, model: RatingModel | None, item: int, query: Query) -> Ranked:
    """Ratings in the answer are a typical user's. An item with neither actions nor features gets the popular list."""
    own, nobody = np.array([item], np.int32), scoring.taste(ranker, model, _NOBODY)
    item_filter, count = ItemFilter.of(query, ranker.size, own), float(ranker.counts[min(item, ranker.trained)])
    trust, described = count / (count + TRUSTED), ranker.content.describes(item)
    if not (described or (trust and len(ranker.item_item.head))):
        return pipeline.top(ranker, model, [nobody], replace(query, exclude=item_filter.skip))
    weights, direction = ranker.item_item.neighbours(own, _MIX * trust**2), similarity.directions(ranker, model, own)[0]
    roots = np.sqrt(np.sqrt(ranker.counts + 3))
    floor, mean = (1 - trust) / (roots @ roots), roots.mean()

    def scores(items: Indices) -> Floats:
        """For items in rising order."""
        damping, near = roots.take(items, mode="clip"), np.isin(items, weights.indices)
        found = floor * damping**2
        found[near] += weights.data[np.searchsorted(weights.indices, items[near])]
        exponents = BY_FACTORS * trust * ((similarity.directions(ranker, model, items) @ direction).clip(0) - 1)
        if described:
            exponents += BY_FEATURES * (2 - trust) * (similarity.by_features(ranker.content, item, items) - 1)
        return np.asarray(found * mean / damping * np.exp(exponents.clip(max=0)), np.float32)

    # The item's neighbours alone, if they fill the page with more than the floor can give any other.
    end, items = query.offset + query.n, item_filter.select(weights.indices)
    found = best(Shortlist(items, scores(items)), end)
    if len(found.items) < end or (end and found.scores[-1] <= floor * roots.max() * mean):
        found = best(Shortlist(items := item_filter.select(), scores(items)), end)
    page = found.items[query.offset :]
    ratings = Scorer(ranker, model, nobody, query).ratings(page)
    return Ranked.of(page, found.scores[query.offset :], ratings, PERSONAL if trust else FEATURES)
