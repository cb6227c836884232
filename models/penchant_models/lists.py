"""The pipeline behind every list: taste, scores, filter, order.

    score = affinity × P(likes)^liking × exp(matching × (match − 1)) × boost

The two middle factors are at most 1. Items are therefore shortlisted by affinity × boost, which costs what the history
costs, and the result is still exactly that of scoring the whole catalogue.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from penchant_models.data import Floats, Indices, Ratings
from penchant_models.fitted import Line, RatingModel
from penchant_models.ranker import Profile, Ranker
from penchant_models.ranking import likeness
from penchant_models.ranking.cut import EVERYTHING, Shortlist, cut
from penchant_models.ranking.query import Query, Ranked, Sieve

__all__ = ["Query", "Ranked", "Scorer", "Taste", "taste", "top"]

AVERSE = 1 / 3  # the share of dislikes above which they push their neighbours down
AVERSION = 6.0  # the log of how far, for a user with nothing but dislikes
OBJECT_BYTES = 1500  # of a taste, beside its arrays' contents


@dataclass(frozen=True)
class Taste:
    """One user, folded into one version's rating model and ranker."""

    ratings: Ratings
    vector: Floats
    source: int
    profile: Profile
    aversion: Floats | None  # a direction among the factors

    @property
    def nbytes(self) -> int:
        rows = self.ratings.items, self.ratings.values, self.ratings.times, self.ratings.contexts
        return OBJECT_BYTES + sum(
            part.nbytes for part in (*rows, self.vector, self.profile.items, self.profile.weights)
        )


def taste(ranker: Ranker, model: RatingModel, ratings: Ratings) -> Taste:
    posterior, profile = model.fold_in(ratings), ranker.profile(ratings)
    return Taste(
        ratings, posterior.vectors[0], int(posterior.sources[0]), profile, _aversion(ranker, model, ratings, profile)
    )


def _aversion(ranker: Ranker, model: RatingModel, ratings: Ratings, profile: Profile) -> Floats | None:
    """A rating model reads the choice of an item as a liking for its kind, which misleads when most were disliked."""
    if len(profile.items) >= (1 - AVERSE) * len(ratings):
        return None
    disliked = ratings.items[(ratings.values <= ranker.levels.disliked) & (ratings.items >= 0)]
    excess = (len(disliked) / len(ratings) - AVERSE) / (1 - AVERSE)
    return AVERSION * excess**2 * likeness.direction(model, disliked) if excess > 0 else None


class Scorer:
    """One user's scores under one query, before boosts."""

    def __init__(self, ranker: Ranker, model: RatingModel, taste: Taste, query: Query) -> None:
        self.ranker, self.model, self.profile, self.order = ranker, model, taste.profile, query.order
        self.aversion = taste.aversion
        self.line: Line = model.line(taste.vector, query.context)

    def ratings(self, items: Indices) -> Floats:
        return self.model.link.rating(self.model.scores(self.line, items))

    def scores(self, items: Indices) -> Floats:
        """Ordered by rating, a score is the predicted rating's share of the scale."""
        if self.order == "score":
            return self.discounted(items, self.ranker.affinities(self.profile, items))
        low, high = self.model.scale
        return (self.ratings(items) - low).clip(0) / (high - low)

    def discounted(self, items: Indices, affinities: Floats) -> Floats:
        mix = self.ranker.settings
        scores = affinities * self.model.link.likes(self.model.scores(self.line, items)) ** mix.liking
        if self.ranker.content:
            scores *= np.exp(mix.matching * (self.ranker.match(self.profile, items) - 1))
        if self.aversion is not None:
            scores *= np.exp(-likeness.by_factors(self.model, items)(self.aversion))
        return scores

    def shortlist(self, sieve: Sieve, count: int) -> Shortlist:
        items, affinities, ceiling = self.ranker.strongest(self.profile, sieve, count)
        return Shortlist(items, self.discounted(items, affinities), ceiling)


class Group:
    """The mean or the least of several users' scores. Each is first divided by that user's best, so all count alike."""

    def __init__(self, members: Sequence[Scorer], query: Query, units: Sequence[float]) -> None:
        self.members, self.units = members, np.array(units, np.float32)
        self.combine = partial(np.mean if query.group == "average" else np.min, axis=0)

    def ratings(self, items: Indices) -> Floats:
        return np.asarray(self.combine([member.ratings(items) for member in self.members]))

    def scores(self, items: Indices) -> Floats:
        return np.asarray(self.combine([member.scores(items) for member in self.members] / self.units[:, None]))

    def shortlist(self, sieve: Sieve, count: int) -> Shortlist:
        found = [member.ranker.strongest(member.profile, sieve, count) for member in self.members]
        items = np.unique(np.concatenate([one.items for one in found]))
        ceiling = float(self.combine([one.ceiling for one in found] / self.units))
        return Shortlist(items, sieve.boosted(items, self.scores(items)), ceiling if ceiling >= 0 else EVERYTHING)


def top(ranker: Ranker, model: RatingModel, tastes: Sequence[Taste], query: Query) -> Ranked:
    """One page of the list of a user, or of a group."""
    rated = [] if query.include_rated else [one.ratings.items for one in tastes]
    sieve = Sieve.of(query, ranker.size, *rated)
    scorer = Scorer(ranker, model, tastes[0], query) if len(tastes) == 1 else _group(ranker, model, tastes, query)

    def shortlist(count: int) -> Shortlist:
        if query.candidates is None and query.order == "score":
            found = scorer.shortlist(sieve, count)
        else:
            items = sieve.sift(query.candidates)
            found = Shortlist(items, sieve.boosted(items, scorer.scores(items)))
        if query.min_rating is None:
            return found
        keep = scorer.ratings(found.items) >= query.min_rating
        return Shortlist(found.items[keep], found.scores[keep], found.ceiling)

    items, scores, _ = cut(shortlist, query, partial(likeness.by_both, ranker.content, model))
    return Ranked(items, scores, scorer.ratings(items), np.full(len(items), min(one.source for one in tastes), np.int8))


def _group(ranker: Ranker, model: RatingModel, tastes: Sequence[Taste], query: Query) -> Group:
    def unit(one: Taste) -> float:
        best = top(ranker, model, [one], Query(n=1)).scores if query.order == "score" else ()
        return float(best[0]) if len(best) else 1.0

    return Group([Scorer(ranker, model, one, query) for one in tastes], query, [unit(one) for one in tastes])
