"""The pipeline behind every list: filter, sources, shortlist, scorer, rules."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from penchant_models.errors import ModelError
from penchant_models.lists import exploring
from penchant_models.ranking import ItemFilter, Query, Ranked, Ranker, Scorer, Taste, similarity
from penchant_models.ranking.scoring import GroupScorer
from penchant_models.ranking.top_k import GROWTH, SHORTLIST, Shortlist, top_k, varied
from penchant_models.rating.model import EXPLORE, POPULAR, RatingModel


def top(ranker: Ranker, model: RatingModel | None, tastes: Sequence[Taste], query: Query, wide: bool = False) -> Ranked:
    """One page of the list of a user, or of a group. A `wide` list starts from a longer shortlist."""
    if model is None and (query.order == "rating" or query.min_rating is not None):
        raise ModelError("this version has no rating model, so it cannot order or filter by rating")
    item_filter = ItemFilter.of(query, ranker.size, *(items for one in tastes for items in one.done_with(query)))
    scorer = Scorer(ranker, model, tastes[0], query) if len(tastes) == 1 else _group(ranker, model, tastes, query)
    if query.min_rating is not None:
        pool = item_filter.select(query.candidates)
        good = np.zeros(ranker.size, np.bool_)
        good[pool] = scorer.ratings(pool) >= query.min_rating
        item_filter = item_filter.within(good)
    end = query.offset + query.n

    def shortlist(size: int) -> Shortlist:
        if query.candidates is None:
            items, scores = scorer.shortlist(item_filter, size)
        else:
            scores = scorer.scores(items := item_filter.select(query.candidates))
        found = Shortlist(items, item_filter.boosted(items, scores))
        if not query.diversity:
            return found
        return varied(found, end, query.diversity, partial(similarity.by_both, ranker, model))

    size = SHORTLIST * (GROWTH if wide or query.diversity else 1)
    items, scores = top_k(shortlist, end, size if query.candidates is None else len(query.candidates) + 1)
    source = min([one.source for one in tastes]) if query.order in ("score", "rating") else POPULAR
    sources = np.full(len(items), source, np.int8)
    if query.explore:
        items, explored = exploring.mixed_into(items, ranker, tastes, item_filter, query)
        scores, sources[explored] = item_filter.boosted(items, scorer.scores(items)), EXPLORE
    page = slice(query.offset, None)
    return Ranked(items[page], scores[page], scorer.ratings(items[page]), sources[page])


def _group(ranker: Ranker, model: RatingModel | None, tastes: Sequence[Taste], query: Query) -> GroupScorer:
    """A member's unit is their best score, so that all count alike, however much they have done."""

    def unit(one: Taste) -> float:
        if query.order != "score":
            return 1.0
        return (
            float(top(ranker, model, [one], Query(n=1, repeats=query.repeats, trends=query.trends)).scores.sum()) or 1.0
        )

    return GroupScorer([Scorer(ranker, model, one, query) for one in tastes], [unit(one) for one in tastes], query)
