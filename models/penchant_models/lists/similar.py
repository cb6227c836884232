"""Items like a given one.

    similarity_j = (t² weights_j + (1 − t) floor_j) / ratings_j^¼
                   × exp(BY_FEATURES (2 − t) (features_j − 1)) × exp(BY_FACTORS t (factors_j − 1))

`features` and `factors` are the cosines of the two items' features and of their rating factors, and the floor rises
gently with popularity. The trust t grows with the item's ratings, so features decide for a rare or an unrated item.
"""

import numpy as np

from penchant_models.data import Floats, Indices, Ratings
from penchant_models.kernels.affinity import CHANNELS, Profile
from penchant_models.lists import pipeline
from penchant_models.ranking import ItemFilter, Query, Ranked, Ranker, Scorer, scoring, similarity
from penchant_models.ranking.top_k import Shortlist, top_k
from penchant_models.rating.model import FEATURES, PERSONAL, RatingModel
from penchant_models.retrieval.item_item import AFTER, BEFORE, REGRESSION, TOGETHER

BY_FEATURES, BY_FACTORS = 3.0, 1.5  # more favours items of the same kind over those with the same raters
TRUSTED = 5  # ratings at which trust is a half: more leaves rare items to their features for longer
_CHANNELS = np.zeros((1, CHANNELS), np.float32)
_CHANNELS[0, [REGRESSION, TOGETHER, AFTER, BEFORE]] = 1, 1, 0.3, 0.3
_NOBODY = Ratings.from_columns([], [], [], [], [{}])


def similar_to(ranker: Ranker, model: RatingModel, item: int, query: Query) -> Ranked:
    """Ratings in the answer are a typical user's. An item with neither ratings nor features gets the popular list."""
    own, nobody = np.array([item], np.int32), scoring.taste(ranker, model, _NOBODY)
    item_filter, count = ItemFilter.of(query, ranker.size, own), float(ranker.counts[min(item, len(ranker.counts) - 1)])
    trust, described = count / (count + TRUSTED), ranker.content.describes(item)
    if not (described or (trust and len(ranker.item_item.head))):
        return pipeline.top(ranker, model, [nobody], Query(query.n, query.offset, query.allowed, item_filter.skip))
    profile, level = Profile(own, _CHANNELS * trust**2, 1 - trust), ranker.debiased
    direction = similarity.direction(model, own)

    def discount(items: Indices) -> Floats:
        exponents = BY_FACTORS * trust * (similarity.by_factors(model, items)(direction) - 1)
        if described:
            exponents += BY_FEATURES * (2 - trust) * (similarity.by_features(ranker.content, item, items) - 1)
        return np.asarray(np.exp(exponents.clip(max=0)))

    def shortlist(length: int) -> Shortlist:
        items, values, bound = level.top_affinities(profile, item_filter, length)
        return Shortlist(items, values * discount(items), bound)

    items, scores, _ = top_k(shortlist, query)
    ratings = Scorer(ranker, model, nobody, query).ratings(items)
    return Ranked.of(items, scores, ratings, PERSONAL if trust else FEATURES)
