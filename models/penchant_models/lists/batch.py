"""Plain lists for many users in one kernel call, which spares most of Python's share of their cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from penchant_models.data import Indices
from penchant_models.kernels.lists import Users, top_each
from penchant_models.lists import pipeline
from penchant_models.ranking import ItemFilter, Query, Ranked, Ranker, Taste
from penchant_models.ranking.network import SHARPNESS
from penchant_models.ranking.ranker import scratch
from penchant_models.ranking.scoring import likes_of
from penchant_models.ranking.top_k import SHORTLIST
from penchant_models.rating.model import RatingModel

Person = tuple[Taste, Sequence[Indices]]  # with items to leave out for them alone


def tops(ranker: Ranker, model: RatingModel | None, people: Sequence[Person], query: Query) -> list[Ranked]:
    """What `pipeline.top` gives each of them."""
    special = query.candidates is not None or query.min_rating is not None or query.diversity or query.context
    plain = (
        query.order == "score"
        and not (special or query.has_rules or query.like)
        and query.offset + query.n <= SHORTLIST // 2
    )
    together = [person for person in people if plain and person[0].aversion is None]
    pages = iter(_pages(ranker, model, together, query) if together else ())
    return [
        next(pages)
        if plain and taste.aversion is None
        else pipeline.top(ranker, model, [taste], replace(query, exclude=np.concatenate((query.exclude, *own))))
        for taste, own in people
    ]


def _pages(ranker: Ranker, model: RatingModel | None, people: Sequence[Person], query: Query) -> list[Ranked]:
    tastes = [taste for taste, _ in people]
    skips = [
        np.concatenate((query.exclude, query.shown, *own, *taste.done_with(query)), dtype=np.int32)
        for taste, own in people
    ]
    offsets = np.array([[0, *(len(taste.actions) for taste in tastes)], [0, *map(len, skips)]]).cumsum(axis=1)
    items, types, values, times = map(np.concatenate, zip(*(taste.actions.columns for taste in tastes), strict=True))
    users = Users(
        offsets, (items, types, values, times), np.concatenate(skips), np.array([one.vector for one in tastes])
    )
    shape, size = (len(tastes), query.offset + query.n), max(min(SHORTLIST, ranker.size), 1)
    pages = np.full(shape, -1, np.int32), np.full(shape, -1, np.float32), np.zeros(shape, np.float32)
    sources = ranker.tables, (query.trends or ranker.trends).arrays, ItemFilter.of(query, ranker.size).arrays(), size
    top_each(users, sources, (likes_of(model), ranker.network.weights, 1 / SHARPNESS), scratch(ranker.size), pages)
    listed, scores, predicted = pages[0][:, query.offset :], pages[1][:, query.offset :], pages[2][:, query.offset :]
    ratings = model.link.rating(predicted) if model else np.full_like(predicted, np.nan)
    return [
        Ranked.of(listed[user, :length], scores[user, :length], ratings[user, :length], tastes[user].source)
        for user, length in enumerate((listed >= 0).sum(axis=1).tolist())
    ]
