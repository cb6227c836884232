"""The pipeline behind every list: filter, sources, shortlist, scorer, rules."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from penchant_models.errors import ModelError
from penchant_models.lists import exploring, rules
from penchant_models.lists.similar import similar_scorer
from penchant_models.ranking import ItemFilter, Query, Ranked, Ranker, Scorer, Taste, similarity
from penchant_models.ranking.scoring import GroupScorer
from penchant_models.ranking.top_k import GROWTH, SHORTLIST, Shortlist, top_k, varied
from penchant_models.rating.model import RatingModel


def top(ranker: Ranker, model: RatingModel | None, tastes: Sequence[Taste], query: Query) -> Ranked:
    """One page of the list of a user, or of a group."""
    pipeline = Pipeline(ranker, model, tastes, query)
    return pipeline.page(pipeline.by_score)


class Pipeline:
    def __init__(self, ranker: Ranker, model: RatingModel | None, tastes: Sequence[Taste], query: Query) -> None:
        if model is None and (query.order == "rating" or query.min_rating is not None):
            raise ModelError("this version has no rating model, so it cannot order or filter by rating")
        self._ranker, self._model, self._tastes, self._query = ranker, model, tastes, query
        skipped = [items for one in tastes for items in one.done_with(query)]
        self._filter = ItemFilter.of(query, ranker.size, *skipped, *([query.like.items] if query.like else ()))
        self._scorer: Scorer | GroupScorer
        if len(tastes) > 1:
            self._scorer = _group(ranker, model, tastes, query)
        else:
            self._scorer = (similar_scorer if query.like and query.order == "score" else Scorer)(
                ranker, model, tastes[0], query
            )
        if query.min_rating is not None:
            pool, good = (
                self._filter._replace(skip=query.shown).select(query.candidates),
                np.zeros(ranker.size, np.bool_),
            )
            good[pool] = self._scorer.ratings(pool) >= query.min_rating
            self._filter = self._filter.within(good)

    def by_score(self, item_filter: ItemFilter, end: int, wide: bool = False) -> Shortlist:
        """The first places, with boosts and diversity. A `wide` list starts from a longer shortlist."""
        query, scorer = self._query, self._scorer

        def shortlist(size: int) -> Shortlist:
            if query.candidates is None:
                items, scores = scorer.shortlist(item_filter, size)
            else:
                scores = scorer.scores(items := item_filter.select(query.candidates))
            found = Shortlist(items, item_filter.boosted(items, scores))
            if not query.diversity:
                return found
            return varied(found, end, query.diversity, partial(similarity.by_both, self._ranker, self._model))

        size = SHORTLIST * (GROWTH if wide or query.diversity else 1)
        return top_k(shortlist, end, size if query.candidates is None else len(query.candidates) + 1)

    def page(self, lister: rules.Lister) -> Ranked:
        """The lister's order, under the rules."""
        query, scorer = self._query, self._scorer
        if not query.has_rules:
            items, scores = lister(self._filter, query.offset + query.n)
            items, scores = items[query.offset :], scores[query.offset :]
            return Ranked.of(items, scores, scorer.ratings(items), scorer.source)
        drawn = partial(exploring.drawn, self._ranker, self._tastes, query)
        places = rules.places(query, self._filter, self._pins(), lister, drawn)[query.offset :]
        items = np.array([place.item for place in places], np.int32)
        scores = np.array([place.score or 0 for place in places], np.float32)
        if ruled := [at for at, place in enumerate(places) if place.source]:
            scores[ruled] = self._filter.boosted(items[ruled], scorer.scores(items[ruled]))
        sources = np.array([place.source or scorer.source for place in places], np.int8)
        return Ranked(items, scores, scorer.ratings(items), sources)

    def _pins(self) -> dict[int, int]:
        """Those that the filters let through."""
        query = self._query
        skip = np.concatenate((query.shown, query.like.items)) if query.like else query.shown
        pinned = self._filter._replace(skip=skip).select(np.array(list(query.pins.values()), np.int32))
        kept = pinned if query.candidates is None else np.intersect1d(pinned, query.candidates)
        return {place: item for place, item in query.pins.items() if item in kept}


def _group(ranker: Ranker, model: RatingModel | None, tastes: Sequence[Taste], query: Query) -> GroupScorer:
    """A member's unit is their best score, so that all count alike, however much they have done."""

    def unit(one: Taste) -> float:
        if query.order != "score":
            return 1.0
        return (
            float(top(ranker, model, [one], Query(n=1, repeats=query.repeats, trends=query.trends)).scores.sum()) or 1.0
        )

    return GroupScorer([Scorer(ranker, model, one, query) for one in tastes], [unit(one) for one in tastes], query)
