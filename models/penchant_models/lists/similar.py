"""Items like a given one.

    similarity_j = (t² weights_j exp(BY_CONTENT (√content_j − 1)) + (1 − t) floor_j (content_j + UNLIKE)³)
                   × exp(BY_FACTORS t (factors_j − 1)) / users_j^¼

`content` and `factors` are the cosines of the two items' content and of their learned vectors, and the floor rises
gently with popularity. The trust t grows with the item's users, so content decides for a rare or a new item.
"""

from dataclasses import replace

import numpy as np

from penchant_models.data import Indices, Ratings
from penchant_models.kernels.affinity import AFTER, BEFORE, MATRICES, REGRESSION, TOGETHER
from penchant_models.kernels.selection import most_counted
from penchant_models.lists import pipeline
from penchant_models.ranking import ItemFilter, Query, Ranked, Ranker, Scorer, scoring, similarity
from penchant_models.ranking.ranker import scratch
from penchant_models.ranking.top_k import SHORTLIST, Shortlist, top_k
from penchant_models.rating.model import FEATURES, PERSONAL, RatingModel

BY_CONTENT, BY_FACTORS = 6.0, 1.5  # more favours items of the same kind over those with the same users
FLOOR = 0.04  # what a twin of typical popularity scores, beside an item-item weight
FAME = 0.5  # the floor rises with this power of an item's users: more prefers well-known items to closer ones
UNLIKE = 0.02
TRUSTED = 5  # users at which trust is a half: more leaves rare items to their content for longer
_MIX = np.zeros((1, MATRICES), np.float32)
_MIX[0, [REGRESSION, TOGETHER, AFTER, BEFORE]] = 1, 1, 0.3, 0.3
_NOBODY = Ratings.from_columns([], [], [], [], [{}])


def similar_to(ranker: Ranker, model: RatingModel | None, item: int, query: Query) -> Ranked:
    """Ratings in the answer are a typical user's. An item with neither actions nor content gets the popular list."""
    own, nobody = np.array([item], np.int32), scoring.taste(ranker, model, _NOBODY)
    item_filter, count = ItemFilter.of(query, ranker.size, own), float(ranker.counts[min(item, ranker.trained)])
    trust, described = count / (count + TRUSTED) if len(ranker.item_item.head) else 0, ranker.content.describes(item)
    if not (described or trust):
        return pipeline.top(ranker, model, [nobody], replace(query, exclude=item_filter.skip))
    weights, direction = ranker.item_item.neighbours(own, _MIX * trust**2), similarity.directions(ranker, model, own)[0]
    linked, arrays, taken = item_filter.select(weights.indices), item_filter.arrays(), scratch(ranker.size)[1]

    def shortlist(size: int) -> Shortlist:
        offered: list[Indices] = [linked, most_counted(ranker.tables.popularity, 1e-20, arrays, taken, size)]
        if described:
            offered.append(ranker.content.nearest(item, arrays, taken, 2 * size))
        items = np.unique(np.concatenate(offered))
        users, cosines = ranker.counts.take(items, mode="clip") + 3, ranker.content.cosines(item, items)
        scores = (1 - trust) * FLOOR * (users / (ranker.median_users + 3)) ** FAME * (cosines + UNLIKE) ** 3
        near = items.searchsorted(linked)
        agreement = np.exp(BY_CONTENT * (np.sqrt(cosines[near]) - 1)) if described else 1
        scores[near] += weights.data[weights.indices.searchsorted(linked)] * agreement
        factors = (similarity.directions(ranker, model, items) @ direction).clip(0, 1)
        return Shortlist(
            items, np.asarray(scores * np.exp(BY_FACTORS * trust * (factors - 1)) / users**0.25, np.float32)
        )

    found = top_k(shortlist, query.offset + query.n, SHORTLIST)
    items, scores = found.items[query.offset :], found.scores[query.offset :]
    return Ranked.of(
        items, scores, Scorer(ranker, model, nobody, query).ratings(items), PERSONAL if trust else FEATURES
    )
