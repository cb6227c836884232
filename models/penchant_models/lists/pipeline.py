"""The pipeline behind every list: taste, scores, filter, order. The result is that of scoring the whole catalogue."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from penchant_models.data import Ratings
from penchant_models.lists import batch
from penchant_models.parallel import shards
from penchant_models.ranking import ItemFilter, Query, Ranked, Ranker, Scorer, Taste, similarity
from penchant_models.ranking.scoring import GroupScorer, taste
from penchant_models.ranking.top_k import Shortlist, top_k
from penchant_models.rating.model import RatingModel

WORTH_SHARDING = 20_000  # ratings; with fewer, threads cost more than they save


def top(ranker: Ranker, model: RatingModel, tastes: Sequence[Taste], query: Query) -> Ranked:
    """One page of the list of a user, or of a group."""
    rated = [] if query.include_rated else [one.ratings.items for one in tastes]
    item_filter = ItemFilter.of(query, ranker.size, *rated)
    scorer = Scorer(ranker, model, tastes[0], query) if len(tastes) == 1 else _group(ranker, model, tastes, query)

    def shortlist(count: int) -> Shortlist:
        if query.candidates is None and (query.order == "score" or len(tastes) == 1):
            found = scorer.shortlist(item_filter, count)
        else:
            items = item_filter.select(query.candidates)
            found = Shortlist(items, item_filter.boosted(items, scorer.scores(items)))
        if query.min_rating is None:
            return found
        keep = scorer.ratings(found.items) >= query.min_rating
        return Shortlist(found.items[keep], found.scores[keep], found.bound)

    items, scores, _ = top_k(shortlist, query, partial(similarity.by_both, ranker.content, model))
    return Ranked.of(items, scores, scorer.ratings(items), min([one.source for one in tastes]))


def top_for_each(ranker: Ranker, model: RatingModel, ratings: Ratings, query: Query) -> list[Ranked]:
    """What `top` gives each user of `ratings`, on every core."""

    def lists_of(some: Ratings) -> list[Ranked]:
        return [
            page or top(ranker, model, [taste(ranker, model, some.of_users(user, user + 1))], query)
            for user, page in enumerate(batch.pages(ranker, model, some, query))
        ]

    if len(ratings) < WORTH_SHARDING:
        return lists_of(ratings)
    blocks = shards.run(lambda span: lists_of(ratings.of_users(*span)), shards.split(ratings.offsets))
    return [page for block in blocks for page in block]


def _group(ranker: Ranker, model: RatingModel, tastes: Sequence[Taste], query: Query) -> GroupScorer:
    """A member's unit is their best score, so that all count alike, however much they have rated."""

    def unit(one: Taste) -> float:
        best = top(ranker, model, [one], Query(n=1)).scores if query.order == "score" else np.empty(0)
        return float(best.sum()) or 1.0

    return GroupScorer([Scorer(ranker, model, one, query) for one in tastes], [unit(one) for one in tastes], query)
