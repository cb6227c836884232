"""The score of an item, for a user and for a group.

    learned = exp(network(signals) + matching × (match − 1)) × P(likes)^liking
    by_content = (a new item's promise)^SHARPNESS × exp(level)
    chance = max(learned, by_content, surging × surge)
    score = chance^(1 / SHARPNESS) × (1 + actions) × exp(−aversion) × boost

A new item that nobody has picked has `by_content` alone.

Signals are means over the history. The count of actions, which changes no order, turns them back into sums, so that
leaving out an action that speaks for an item lowers its score.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data import Actions, Floats, Indices, Ratings
from penchant_models.data.actions import RATING
from penchant_models.data.arrays import read_only
from penchant_models.kernels.lists import Likes, fill_likes, scores_of
from penchant_models.kernels.selection import most_counted
from penchant_models.kernels.signals import Candidates
from penchant_models.ranking import similarity
from penchant_models.ranking.network import SHARPNESS
from penchant_models.ranking.query import ItemFilter, Query
from penchant_models.ranking.ranker import Ranker, scratch
from penchant_models.ranking.top_k import Shortlist
from penchant_models.rating.model import FEATURES, PERSONAL, POPULAR, RatingModel

AVERSE = 0.4  # the share of dislikes above which they push their neighbours down; lower lets a few bad ratings do it
# For a user with only dislikes, an item just like those keeps e^-6 of its score. More also buries less similar items.
AVERSION = 6.0
STALE = 0.01  # a count below this is no trend, and popularity orders such items
OBJECT_BYTES = 2000  # the memory that a taste takes beside its arrays' contents
_NO_VECTOR, _NO_TABLE = np.empty(0, np.float32), read_only(np.empty((0, 0), np.float32))


@dataclass(frozen=True)
class Taste:
    """One user, folded into one version. Nothing in it depends on other users' actions."""

    ratings: Ratings
    actions: Actions  # the ratings and the events
    vector: Floats  # of the rating model
    source: int
    aversion: Floats | None  # a direction among the items' vectors

    @property
    def nbytes(self) -> int:
        rows = self.ratings.items, self.ratings.values, self.ratings.times, self.ratings.contexts
        return OBJECT_BYTES + sum(part.nbytes for part in (*rows, *self.actions.columns))

    @property
    def events(self) -> Actions:
        return self.actions.where(self.actions.types != RATING)

    def done_with(self, query: Query) -> list[Indices]:
        """The items that the user's own actions keep out of the list."""
        rated, actions = [] if query.include_rated else [self.ratings.items], self.actions
        if query.repeats or not actions.types.any():
            return rated
        return [*rated, actions.items[actions.types != RATING]]


class Events(NamedTuple):
    """Actions on `dismissed` items are no sign of interest, but their ratings still shape the predictions."""

    actions: Actions | None = None
    dismissed: Indices | None = None


def taste(
    ranker: Ranker,
    model: RatingModel | None,
    ratings: Ratings,
    events: Actions | None = None,
    dismissed: Indices | None = None,
) -> Taste:
    return tastes(ranker, model, ratings, [Events(events, dismissed)])[0]


def tastes(ranker: Ranker, model: RatingModel | None, ratings: Ratings, events: Sequence[Events]) -> list[Taste]:
    """One for each user of `ratings`, who has the events in the same place."""
    posterior, found = model and model.solve(ratings), []
    for user, (own, (done, dismissed)) in enumerate(zip(ratings.each(), events, strict=True)):
        actions, vector, source = Actions.of(own, done), _NO_VECTOR, POPULAR
        if dismissed is not None:
            actions = actions.where(~np.isin(actions.items, dismissed))
        if posterior:
            vector, source = posterior.vectors[user].copy(), int(posterior.sources[user])
        if source != PERSONAL and (done or not model):
            source = PERSONAL if ((actions.items >= 0) & (actions.items < ranker.trained)).any() else source
        if source == POPULAR and ranker.content.describes(actions.items[actions.items >= ranker.trained]).any():
            source = FEATURES
        found.append(Taste(own, actions, vector, source, _aversion(ranker, model, own, max(len(actions), len(own)))))
    return found


def _aversion(ranker: Ranker, model: RatingModel | None, ratings: Ratings, length: int) -> Floats | None:
    """Points towards the items that a user disliked, if they disliked many.

    Without it such a user would get more of the same, because the rating model reads any rating as interest.
    """
    disliked = ratings.items[ratings.values <= ranker.types.levels.disliked]
    if len(disliked) <= AVERSE * length or not len(disliked := disliked[disliked >= 0]):
        return None
    excess = max(min(len(disliked) / length, 1) - AVERSE, 0) / (1 - AVERSE)
    return np.asarray(AVERSION * excess**2 * similarity.directions(ranker, model, disliked).mean(axis=0))


def likes_of(model: RatingModel | None) -> Likes:
    """Where all the ratings are equal, the rating model has no say."""
    if model is None:
        return Likes(_NO_TABLE, _NO_TABLE, 0.0, 0.0)
    softness = model.link.like_softness if model.response.low < model.response.high else 0.0
    return Likes(*model.arrays[:2], model.link.like_step, softness)


class Scorer:
    """One user's scores under one query, before any boost."""

    def __init__(self, ranker: Ranker, model: RatingModel | None, taste: Taste, query: Query) -> None:
        self.ranker, self.model, self.taste, self.query = ranker, model, taste, query
        self.trends = query.trends or ranker.trends
        self.source = taste.source if query.order in ("score", "rating") else POPULAR
        if model:
            self.user = model.in_context(taste.vector, query.context)

    def ratings(self, items: Indices) -> Floats:
        if self.model is None:
            return np.full(len(items), np.nan, np.float32)
        return self.model.link.rating(self.model.scores(self.user, items))

    def scores(self, items: Indices) -> Floats:
        match self.query.order:
            case "rating" if self.model:
                low, high = self.model.scale
                return np.asarray((self.ratings(items) - low).clip(0) / (high - low))
            case "trending":
                counts = self.trends.counts(self.query.window, items)
                return np.where(counts > STALE, counts, STALE * self.ranker.popularity[items])
            case "newest":
                keys = self.query.keys_of(self.ranker.size)
                return np.asarray(keys[items] / keys.max(initial=1), np.float32)
        return self.scored(self.ranker.describe(self.taste.actions, self.trends, items))

    def shortlist(self, item_filter: ItemFilter, size: int) -> Shortlist:
        """`size` items or more, and fewer only if no more pass the filter."""
        if self.query.order == "score":
            found = self.ranker.shortlist(self.taste.actions, self.trends, item_filter, size)
            return Shortlist(found.items, self.scored(found))
        items = self._first(item_filter, min(size, item_filter.size + 1))
        return Shortlist(items, self.scores(items))

    def with_likes(self, found: Candidates) -> Candidates:
        """Fills in log P(likes)."""
        if self.model:
            fill_likes(found, likes_of(self.model), self.user.vector[None], self.user.offset)
        return found

    def scored(self, found: Candidates) -> Floats:
        items, weights = found.items, self.ranker.network.weights
        scores = scores_of(self.with_likes(found), weights, 1 / SHARPNESS, len(self.taste.actions))
        if self.taste.aversion is not None:
            scores *= np.exp(-(similarity.directions(self.ranker, self.model, items) @ self.taste.aversion).clip(0))
        return scores

    def _first(self, item_filter: ItemFilter, size: int) -> Indices:
        """The first items in one of the orders that need no sources."""
        if self.query.order == "trending":
            arrays, taken = item_filter.arrays(), scratch(item_filter.size)[1]
            hot = most_counted(self.trends.in_window(self.query.window), STALE, arrays, taken, size)
            return np.union1d(hot, most_counted(self.ranker.tables.popularity, 1e-20, arrays, taken, size))
        if item_filter.boost is not None:
            return item_filter.select()
        if self.query.order == "rating" and self.model:
            best = self.model.highest(self.user, item_filter.passing(), size)
            return best[best >= 0]
        items = item_filter.select()
        return items[np.argsort(self.query.keys_of(self.ranker.size)[items], kind="stable")[-size:]]


class GroupScorer:
    """The mean or the least of several users' scores, each in that user's own unit."""

    def __init__(self, members: Sequence[Scorer], units: Sequence[float], query: Query) -> None:
        self.members, self.units, self.query = members, np.array(units, np.float32), query
        self.source = min(member.source for member in members)

    def combine(self, values: ArrayLike) -> Floats:
        array = np.asarray(values, np.float32)
        return np.asarray(array.mean(axis=0) if self.query.group == "average" else array.min(axis=0))

    def ratings(self, items: Indices) -> Floats:
        return self.combine([member.ratings(items) for member in self.members])

    def scores(self, items: Indices) -> Floats:
        return self.combine([member.scores(items) for member in self.members] / self.units[:, None])

    def shortlist(self, item_filter: ItemFilter, size: int) -> Shortlist:
        """Every member's shortlist. By rating, what suits all may be on nobody's, so every item is scored."""
        if self.query.order == "rating":
            items = item_filter.select()
        else:
            items = np.unique(np.concatenate([member.shortlist(item_filter, size).items for member in self.members]))
        return Shortlist(items, self.scores(items))
