"""Items like a given one.

    similarity_j = (t² links_j + (1 − t) floor_j) / ratings_j^¼
                   × exp(BY_FEATURES (2 − t) (features_j − 1)) × exp(BY_FACTORS t (factors_j − 1))

`features` and `factors` are the cosines of the two items' features and of their rating factors, and the floor rises
gently with popularity. The trust t grows with the item's ratings, so features decide for a rare or an unrated item.
"""

import numpy as np

from penchant_models import lists
from penchant_models.data import FEATURES, PERSONAL, Floats, Indices, Ratings
from penchant_models.fitted import RatingModel
from penchant_models.kernels.affinity import CHANNELS
from penchant_models.ranker import Profile, Ranker
from penchant_models.ranking import likeness
from penchant_models.ranking.cut import Shortlist, cut
from penchant_models.ranking.links import AFTER, BEFORE, REGRESSION, TOGETHER
from penchant_models.ranking.query import Query, Ranked, Sieve
from penchant_models.ranking.scoring import Scorer

BY_FEATURES, BY_FACTORS = 3.0, 1.5
TRUSTED = 5  # ratings at which trust is a half
_CHANNELS = np.zeros((1, CHANNELS), np.float32)
_CHANNELS[0, [REGRESSION, TOGETHER, AFTER, BEFORE]] = 1, 1, 0.3, 0.3
_NOBODY = Ratings.from_columns([], [], [], [], [{}])


def similar_to(ranker: Ranker, model: RatingModel, item: int, query: Query) -> Ranked:
    """Ratings in the answer are a typical user's. An item with neither ratings nor features gets the popular list."""
    own, nobody = np.array([item], np.int32), lists.taste(ranker, model, _NOBODY)
    sieve, count = Sieve.of(query, ranker.size, own), float(ranker.counts[min(item, len(ranker.counts) - 1)])
    trust, described = count / (count + TRUSTED), ranker.content.describes(item)
    if not (described or (trust and len(ranker.links.head))):
        return lists.top(ranker, model, [nobody], Query(query.n, query.offset, query.allowed, sieve.skip))
    profile, level = Profile(own, _CHANNELS * trust**2, 1 - trust), ranker.levelled
    direction = likeness.direction(model, own)

    def discount(items: Indices) -> Floats:
        exponents = BY_FACTORS * trust * (likeness.by_factors(model, items)(direction) - 1)
        if described:
            exponents += BY_FEATURES * (2 - trust) * (likeness.by_features(ranker.content, item, items) - 1)
        return np.asarray(np.exp(exponents.clip(max=0)))

    def shortlist(length: int) -> Shortlist:
        items, values, ceiling = level.strongest(profile, sieve, length)
        return Shortlist(items, values * discount(items), ceiling)

    items, scores, _ = cut(shortlist, query)
    ratings = Scorer(ranker, model, nobody, query).ratings(items)
    return Ranked.of(items, scores, ratings, PERSONAL if trust else FEATURES)
