"""Active learning: asks about items that a user is likely to know, and whose ratings say most about the rest.

With Σ the covariance of the user's vector, an answer about the item y lowers the mean variance of the other predictions
by yᵀΣMΣy / (yᵀΣy + noise), where M is the mean of yyᵀ over the items, by their popularity. The questions are
picked in turn by that gain times the chance of an answer, and each lowers Σ by as much as it is expected to.
"""

from dataclasses import replace

import numpy as np

from penchant_models.data import Floats
from penchant_models.lists import pipeline
from penchant_models.ranking import ItemFilter, Query, Ranked, Ranker, Taste
from penchant_models.ranking.top_k import Shortlist
from penchant_models.rating.model import RatingModel

POOL = 256  # items that are weighed as questions, the rest following by score: more is slower, and more obscure
BEST_KNOWN = 0.5  # the chance that a user can rate the item that they are likeliest to know
PERSONAL_SHARE = 0.2  # of that chance; more of it keeps the questions among the neighbours of the first answers
PREDICTED = 1000  # popular items in M: more is slower, and changes little
PLANNED = 50  # questions that allow for the earlier ones, at a pass over the pool each
VARIED = 0.7  # the diversity of the list that stands in for questions where there is no rating model


def questions(ranker: Ranker, model: RatingModel | None, taste: Taste, query: Query) -> Ranked:
    if model is None:
        return pipeline.top(ranker, model, [taste], replace(query, diversity=VARIED))
    lists = pipeline.Pipeline(ranker, model, [taste], query)

    def by_gain(item_filter: ItemFilter, end: int) -> Shortlist:
        listed = lists.by_score(item_filter, max(end, POOL), wide=True)
        items, scores = listed.items[:POOL], listed.scores[:POOL]
        if not len(items):
            return listed
        popularity = scores**PERSONAL_SHARE * ranker.popularity[items] ** (1 - PERSONAL_SHARE)
        known = BEST_KNOWN * popularity / popularity.max()
        covariance, noise = model.covariance(taste.ratings)
        noises = noise + model.row_variances(items) @ np.square(taste.vector)
        gains = _gains(model.rows(items), known, _moments(ranker, model), covariance, noises, min(end, PLANNED))
        gains = np.pad(gains.clip(0), (0, len(listed.items) - len(items)))
        best = np.argsort(-gains, kind="stable")[:end]
        return Shortlist(listed.items[best], gains[best])

    return lists.page(by_gain)


def _moments(ranker: Ranker, model: RatingModel) -> Floats:
    items = np.argpartition(-ranker.counts, min(PREDICTED, ranker.trained))[: min(PREDICTED, ranker.trained)].astype(
        np.int32
    )
    rows, weights = model.rows(items), ranker.popularity[items]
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
