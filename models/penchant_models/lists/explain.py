"""Leave-one-out explanations: which of a user's own ratings put an item on their list."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.ranking import Query, Ranker, Scorer, Taste, scoring
from penchant_models.ranking.similarity import by_features
from penchant_models.rating.model import RatingModel
from penchant_models.retrieval.history import current

REASONS = 3
TRIED = 4  # ratings that are left out in turn for each item: more misses fewer reasons, at one fold-in each
MOST_ROWS = 2_000_000  # that one call folds in again, which bounds its cost for a very long history


class Influence(NamedTuple):
    item: int
    rating: float
    weight: float  # the drop in score without that rating, before any loss to diversity


def explain(ranker: Ranker, model: RatingModel, taste: Taste, items: Indices, query: Query) -> list[list[Influence]]:
    """For each of the distinct items, the ratings that it owes most to, best first.

    An estimate picks a few ratings for each item. Each is then left out, and the user is folded in and scored afresh.
    """
    ratings = taste.ratings
    reasons: list[list[Influence]] = [[] for _ in items]
    rows = np.flatnonzero(current(ratings) & (ratings.items >= 0))
    if not (len(rows) and len(items)):
        return reasons
    scorer = Scorer(ranker, model, taste, query)
    estimates = _estimates(scorer, taste, ratings.items[rows], ratings.values[rows], items)
    tried = np.argsort(-estimates, axis=0, kind="stable")[:TRIED]
    scores, boosts = scorer.scores(items), np.ones(len(items)) if query.boost is None else query.boost[items]
    for source in list(dict.fromkeys(tried.ravel().tolist()))[: max(MOST_ROWS // len(ratings), TRIED)]:
        item, value = int(ratings.items[rows[source]]), float(ratings.values[rows[source]])
        without = scoring.taste(ranker, model, ratings.where(ratings.items != item))
        places = np.flatnonzero((tried == source).any(axis=0))
        drops = scores[places] - Scorer(ranker, model, without, query).scores(items[places])
        for place, drop in zip(places, drops, strict=True):
            if drop > 1e-4 * scores[place]:
                reasons[place].append(Influence(item, value, float(drop * boosts[place])))
    return [sorted(found, key=lambda reason: -reason.weight)[:REASONS] for found in reasons]


def _estimates(scorer: Scorer, taste: Taste, sources: Indices, values: Floats, items: Indices) -> Floats:
    """Sources × items: roughly, the share of its score that an item owes to a rating.

    A rating with the residual e moves the user's vector by about Σ y e / noise, where Σ is the vector's covariance.
    """
    ranker, model, profile, blend = scorer.ranker, scorer.model, taste.profile, scorer.ranker.blend
    covariance, noise = model.covariance(taste.ratings)
    residuals = model.response.score_for(values) - model.scores(scorer.user, sources)
    moves = np.asarray(
        (model.rows(sources) * residuals[:, None] / noise) @ covariance @ model.rows(items).T, np.float32
    )
    if scorer.order == "rating":
        return moves
    moves *= blend.liking * (1 - model.link.likes(model.scores(scorer.user, items))) / model.link.like_softness

    through_weights = np.einsum("sc,cst->st", profile.weights, ranker.item_item.between(profile.items, items))
    through_weights *= ranker.prior.appeal.take(items, mode="clip") / ranker.affinities(profile, items)
    if ranker.content:
        weights = profile.weights.sum(axis=1, keepdims=True)
        matches = np.column_stack([by_features(ranker.content, item, profile.items) for item in items])
        through_weights += blend.matching * matches * weights / weights.sum()
    by_item = np.argsort(sources)
    np.add.at(moves, by_item[np.searchsorted(sources, profile.items, sorter=by_item)], through_weights)
    return moves
