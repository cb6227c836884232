"""Scores items by how well they go with some others.

    score_j = (t² weights_j × agreement_j + (1 − t) floor_j (content_j + UNLIKE)³) × more_j / users_j^¼

`content` is the cosine of the content, and the floor rises gently with popularity. The trust t grows with the given
items' users, so content decides for a rare or a new item. The other terms depend on what is asked for:

    what is like one item   its item-item weights; exp(BY_CONTENT (√content − 1)); the learned vectors' agreement
    what goes with a cart   the weights within baskets; √(content + 0.1); the candidate's recent lift
    what looks alike        t = 0
"""

import numpy as np

from penchant_models.config import CONTENT
from penchant_models.data import Csr, Floats, Indices, Longs
from penchant_models.kernels.affinity import AFTER, BEFORE, MATRICES, REGRESSION, TOGETHER, row_sums
from penchant_models.kernels.selection import most_counted
from penchant_models.ranking import ItemFilter, Query, Ranker, Scorer, Taste, similarity
from penchant_models.ranking.query import Like
from penchant_models.ranking.ranker import scratch
from penchant_models.ranking.top_k import Shortlist
from penchant_models.rating.model import FEATURES, PERSONAL, RatingModel

BY_CONTENT, BY_FACTORS = 6.0, 1.5  # more favours items of the same kind over those with the same users
FLOOR = 0.04  # what a twin of typical popularity scores, beside an item-item weight
FAME, LOOKS_FAME = (
    0.5,
    0.3,
)  # the floor rises with this power of the users: more prefers well-known items to closer ones
UNLIKE = 0.02
TRUSTED = 5  # users at which trust is a half: more leaves rare items to their content for longer
# What the general weights count for beside those within baskets, for a cart and where a type is named.
BESIDE_BASKETS, BESIDE_TYPE = 0.1, 0.002
BY_LIFT, BY_TASTE = 0.2, 0.5  # powers of a candidate's recent lift, and of the user's own score
_MATRICES, _MIX = np.array([REGRESSION, TOGETHER, AFTER, BEFORE]), np.array([1, 1, 0.3, 0.3], np.float32)


def similar_scorer(ranker: Ranker, model: RatingModel | None, taste: Taste, query: Query) -> Scorer:
    """Items that nothing is known of get the user's ordinary list."""
    assert query.like
    scorer = _SimilarScorer(ranker, model, taste, query, query.like)
    return scorer if scorer.is_described or scorer.trust else Scorer(ranker, model, taste, query)


class _SimilarScorer(Scorer):
    def __init__(self, ranker: Ranker, model: RatingModel | None, taste: Taste, query: Query, like: Like) -> None:
        super().__init__(ranker, model, taste, query)
        self._like, self._items = like, like.items[like.items >= 0]
        self._is_cart = like.by != CONTENT and (len(like.items) > 1 or like.by is not None)
        users = ranker.counts.take(self._items, mode="clip") * (like.by != CONTENT and len(ranker.item_item.head) > 0)
        trusts = users / (users + TRUSTED)
        self.trust = float(trusts.sum()) / max(len(trusts), 1)
        self.is_described = bool(ranker.content.describes(self._items).any())
        self.source = PERSONAL if self.trust else FEATURES
        known = self._items[users > 0].astype(np.int64)
        self._linked = self._weights(known, np.asarray(trusts[users > 0] ** 2 / max(len(trusts), 1), np.float32))

    def scores(self, items: Indices) -> Floats:
        ranker, weights = self.ranker, np.zeros(len(items), np.float32)
        for linked, values in self._linked:
            slots = scratch(ranker.size)[0]
            slots[linked] = np.arange(1, len(linked) + 1)
            weights += np.append(np.float32(0), values)[slots[items]]
            slots[linked] = 0
        users, cosines = ranker.counts.take(items, mode="clip") + 3, ranker.content.cosines(self._items, items)
        if self.is_described:
            weights *= np.sqrt(cosines + 0.1) if self._is_cart else np.exp(BY_CONTENT * (np.sqrt(cosines) - 1))
        fame = (users / (ranker.median_users + 3)) ** (LOOKS_FAME if self._like.by == CONTENT else FAME)
        floor = (1 - self.trust) ** (1 + self._is_cart) * FLOOR * fame * (cosines + UNLIKE) ** 3
        scores = (weights + floor) / np.sqrt(np.sqrt(users))
        if self._is_cart:
            scores *= self.trends.lifts(items, ranker.popularity[items]) ** BY_LIFT
        elif self.trust:
            vectors = similarity.directions(ranker, self.model, np.concatenate((self._items, items)))
            scores *= np.exp(BY_FACTORS * self.trust * ((vectors[1:] @ vectors[0]).clip(0, 1) - 1))
        if self._like.personal:
            scores *= (super().scores(items) / np.sqrt(users)) ** BY_TASTE
        return np.asarray(scores, np.float32)

    def shortlist(self, item_filter: ItemFilter, size: int) -> Shortlist:
        """Every linked item, the nearest by content, and popular ones."""
        arrays, taken = item_filter.arrays(), scratch(self.ranker.size)[1]
        offered = [most_counted(self.ranker.tables.popularity, 1e-20, arrays, taken, size)]
        if self.is_described:
            offered.append(self.ranker.content.nearest(self._items, arrays, taken, size))
        items = item_filter.select(np.concatenate((*offered, *(linked for linked, _ in self._linked))))
        return Shortlist(items, self.scores(items))

    def _weights(self, items: Longs, shares: Floats) -> list[tuple[Indices, Floats]]:
        """The sums of the items' rows in each table that has a say."""
        ranker, by, general = self.ranker, self._like.by, 1.0

        def sums(table: Csr, rows: Longs, mix: Floats) -> tuple[Indices, Floats]:
            return row_sums(table, rows.ravel(), np.outer(shares, mix).ravel(), scratch(ranker.size)[0])

        found, named = [], ranker.types.is_goal[1:-1] if by is None else [name == by for name in ranker.types.names]
        if self._is_cart and ranker.baskets.weights.height and len(kinds := np.flatnonzero(named)):
            counts, general = ranker.types.counts[1:][kinds], BESIDE_TYPE if by else BESIDE_BASKETS
            found.append(sums(ranker.baskets.weights, items[:, None] + ranker.trained * kinds, counts / counts.sum()))
        return [*found, sums(ranker.item_item.sparse, MATRICES * items[:, None] + _MATRICES, _MIX * general)]
