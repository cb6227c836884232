"""The score of an item, for a user and for a group.

    score = affinity × P(likes)^liking × exp(matching × (match − 1)) × exp(−aversion) × boost

The three middle factors are at most 1, so affinity × boost bounds the score. Items are shortlisted by that bound, at a
cost that follows the length of the history, and only the shortlist is scored.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data import Floats, Indices, Ratings
from penchant_models.kernels.affinity import Profile
from penchant_models.kernels.shortlists import AVERSE, Exponents, discount
from penchant_models.ranking import similarity
from penchant_models.ranking.query import ItemFilter, Query
from penchant_models.ranking.ranker import Ranker
from penchant_models.ranking.top_k import EVERYTHING, Shortlist
from penchant_models.rating.model import RatingModel

# For a user with only dislikes, an item just like those keeps e^-6 of its score. More also buries less similar items.
AVERSION = 6.0
ROUNDING = 1e-6  # slack for float32, in which a higher score can round to a lower rating
OBJECT_BYTES = 1500  # the memory that a taste takes beside its arrays' contents
_NO_MATCHES = np.empty(0, np.float32)


@dataclass(frozen=True)
class Taste:
    """One user, folded into one version's rating model and ranker."""

    ratings: Ratings
    vector: Floats
    source: int
    profile: Profile
    aversion: Floats | None  # a direction among the rating model's factors

    @property
    def nbytes(self) -> int:
        rows = self.ratings.items, self.ratings.values, self.ratings.times, self.ratings.contexts
        return OBJECT_BYTES + sum(part.nbytes for part in (*rows, self.profile.items, self.profile.weights))


def taste(ranker: Ranker, model: RatingModel, ratings: Ratings) -> Taste:
    posterior, profile = model.fold_in(ratings), ranker.profile(ratings)
    aversion = _aversion(ranker, model, ratings) if len(profile.items) < (1 - AVERSE) * len(ratings) else None
    return Taste(ratings, posterior.vectors[0], int(posterior.sources[0]), profile, aversion)


def _aversion(ranker: Ranker, model: RatingModel, ratings: Ratings) -> Floats | None:
    """Points towards the items that a user disliked, if they disliked many.

    Without it such a user would get more of the same, because the rating model reads any rating as interest.
    """
    disliked = ratings.items[(ratings.values <= ranker.levels.disliked) & (ratings.items >= 0)]
    excess = (len(disliked) / len(ratings) - AVERSE) / (1 - AVERSE)
    return AVERSION * excess**2 * similarity.direction(model, disliked) if excess > 0 else None


def exponents(ranker: Ranker, model: RatingModel) -> Exponents:
    return Exponents(model.link.like_step, model.link.like_softness, ranker.blend.liking, ranker.blend.matching)


class Scorer:
    """One user's scores under one query. Only those of a shortlist are boosted."""

    def __init__(self, ranker: Ranker, model: RatingModel, taste: Taste, query: Query) -> None:
        self.ranker, self.model, self.taste, self.order = ranker, model, taste, query.order
        self.user = model.in_context(taste.vector, query.context)

    def ratings(self, items: Indices) -> Floats:
        return self.model.link.rating(self.model.scores(self.user, items))

    def scores(self, items: Indices) -> Floats:
        """Ordered by rating, a score is the predicted rating's share of the scale."""
        if self.order == "score":
            return self._discounted(items, self.ranker.affinities(self.taste.profile, items))
        low, high = self.model.scale
        return np.asarray((self.ratings(items) - low).clip(0) / (high - low))

    def shortlist(self, item_filter: ItemFilter, count: int) -> Shortlist:
        if self.order == "rating":
            return self._best_rated(item_filter, count)
        items, affinities, bound = self.ranker.top_affinities(self.taste.profile, item_filter, count)
        return Shortlist(items, self._discounted(items, affinities), bound)

    def _best_rated(self, item_filter: ItemFilter, count: int) -> Shortlist:
        found = self.model.highest(self.user, item_filter.passing(), min(count, item_filter.size + 1))
        items = found[found >= 0]
        scores = self.scores(items)
        most_boost = 1 if item_filter.boost is None else item_filter.boost.max(initial=0)
        bound = float(scores[0] * most_boost) * (1 + ROUNDING) if found[0] >= 0 else EVERYTHING
        return Shortlist(items, item_filter.boosted(items, scores), bound)

    def _discounted(self, items: Indices, scores: Floats) -> Floats:
        matches = self.ranker.match(self.taste.profile, items) if self.ranker.content else _NO_MATCHES
        discount(scores, self.model.scores(self.user, items), matches, exponents(self.ranker, self.model))
        if self.taste.aversion is not None:
            scores *= np.exp(-similarity.by_factors(self.model, items)(self.taste.aversion))
        return scores


class GroupScorer:
    """The mean or the least of several users' scores, each in that user's own unit."""

    def __init__(self, members: Sequence[Scorer], units: Sequence[float], query: Query) -> None:
        self.members, self.units = members, np.array(units, np.float32)
        self.average = query.group == "average"

    def combine(self, values: ArrayLike) -> Floats:
        array = np.asarray(values, np.float32)
        return np.asarray(array.mean(axis=0) if self.average else array.min(axis=0))

    def ratings(self, items: Indices) -> Floats:
        return self.combine([member.ratings(items) for member in self.members])

    def scores(self, items: Indices) -> Floats:
        return self.combine([member.scores(items) for member in self.members] / self.units[:, None])

    def shortlist(self, item_filter: ItemFilter, count: int) -> Shortlist:
        """An item that is on no member's shortlist is below every member's bound."""
        found = [member.ranker.top_affinities(member.taste.profile, item_filter, 4 * count) for member in self.members]
        items = np.unique(np.concatenate([one.items for one in found]))
        bound = float(self.combine([one.bound for one in found] / self.units))
        return Shortlist(items, item_filter.boosted(items, self.scores(items)), bound if bound >= 0 else EVERYTHING)
