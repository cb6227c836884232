"""Active learning: asks about items that a user is likely to know, and whose ratings say most about the rest.

With Σ the covariance of the user's vector, an answer about the item y lowers the mean variance of the other predictions
by yᵀΣMΣy / (yᵀΣy + noise), where M is the mean of yyᵀ over the items, by their popularity. The questions are
picked in turn by that gain times the chance of an answer, and each lowers Σ by as much as it is expected to.
"""

from functools import partial

import numpy as np

from penchant_models.data import Floats
from penchant_models.ranking import ItemFilter, Query, Ranked, Ranker, Scorer, Taste
from penchant_models.ranking.top_k import top_k
from penchant_models.rating.model import RatingModel

POOL = 300  # items that are weighed as questions, the rest following by affinity: more is slower, and more obscure
BEST_KNOWN = 0.5  # the chance that a user can rate the item that they are likeliest to know
PERSONAL_SHARE = 0.2  # of that chance; more of it keeps the questions among the neighbours of the first answers
PREDICTED = 1000  # popular items in M: more is slower, and changes little
PLANNED = 50  # questions that allow for the earlier ones, at a pass over the pool each


def questions(ranker: Ranker, model: RatingModel, taste: Taste, query: Query) -> Ranked:
    item_filter = ItemFilter.of(query, ranker.size, taste.ratings.items)
    end = query.offset + query.n
    found, strengths, _ = top_k(partial(ranker.top_affinities, taste.profile, item_filter), Query(n=max(end, POOL)))
    items, affinities = found[:POOL], strengths[:POOL]
    popularity = affinities**PERSONAL_SHARE * ranker.prior.popularity.take(items, mode="clip") ** (1 - PERSONAL_SHARE)
    known = BEST_KNOWN * popularity / popularity.max(initial=0)
    covariance, noise = model.covariance(taste.ratings)
    noises = noise + model.row_variances(items) @ np.square(taste.vector)
    gains = _gains(model.rows(items), known, _moments(ranker, model), covariance, noises, min(end, PLANNED))
    gains = np.pad(gains.clip(0), (0, len(found) - len(items)))
    best = np.argsort(-gains, kind="stable")[query.offset : end]
    ratings = Scorer(ranker, model, taste, query).ratings(found[best])
    return Ranked.of(found[best], gains[best], ratings, taste.source)


def _moments(ranker: Ranker, model: RatingModel) -> Floats:
    items = ranker.prior.order[:PREDICTED]
    rows, weights = model.rows(items), ranker.prior.popularity[items]
    return np.asarray((rows.T * weights) @ rows / (weights.sum() or 1))


def _gains(rows: Floats, known: Floats, moments: Floats, covariance: Floats, noises: Floats, turns: int) -> Floats:
    """Each item's expected gain, as it stood when the item was picked, or after the last turn."""
    moved = rows @ covariance
    gains, waiting = np.full(len(rows), np.inf, np.float32), np.ones(len(rows), bool)
    for _ in range(min(turns, len(rows))):
        rates = known / (np.einsum("id,id->i", moved, rows) + noises)
        np.minimum(gains, rates * np.einsum("id,id->i", moved @ moments, moved), out=gains, where=waiting)
        pick = np.argmax(np.where(waiting, gains, -np.inf))
        waiting[pick] = False
        moved -= np.outer(rows @ moved[pick], rates[pick] * moved[pick])
    return gains
