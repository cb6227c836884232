"""Top-N for many users in one kernel call. Its first shortlist is enough for nearly all their pages."""

import numpy as np

from penchant_models.data import Ratings
from penchant_models.kernels.folding import RatingArrays
from penchant_models.kernels.shortlists import ScorerArrays, Shortlists, shortlist_each
from penchant_models.ranking import ItemFilter, Query, Ranked, Ranker
from penchant_models.ranking.scoring import exponents
from penchant_models.ranking.top_k import first_count
from penchant_models.rating.model import RatingModel
from penchant_models.retrieval.history import current
from penchant_models.retrieval.item_item import scratch


def pages(ranker: Ranker, model: RatingModel, ratings: Ratings, query: Query) -> list[Ranked | None]:
    """Each user's page, or None where it takes more than the first shortlist."""
    end, count = query.offset + query.n, first_count(query)
    if not (query.is_plain() and query.n and count < ranker.size):
        return [None] * ratings.n_users
    posterior, shape = model.solve(ratings), (ratings.n_users, count)
    items, scores, predicted = np.zeros(shape, np.int32), np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    bounds = np.full(len(items), np.inf, np.float32)
    shortlist_each(
        RatingArrays(ratings.offsets, ratings.items, ratings.values, ratings.times, ratings.contexts),
        posterior.vectors,
        ScorerArrays(
            ranker.levels, ranker.shares, ranker.tables, ranker.content.rows, model.arrays, exponents(ranker, model)
        ),
        ItemFilter.of(query, ranker.size).arrays(),
        scratch(ranker.size),
        Shortlists(items, scores, predicted, bounds),
    )
    page = np.arange(len(items))[:, None], np.lexsort((items, -scores))[:, query.offset : end]
    items, scores, predicted = items[page], scores[page], predicted[page]
    settled = scores[:, -1] > bounds
    if len(ratings.context_table) > 1:
        settled[ratings.users()[~current(ratings)]] = False
    sources = posterior.sources[:, None].repeat(query.n, axis=1)
    found = map(Ranked, items, scores, model.link.rating(predicted), sources)
    return [one if done else None for one, done in zip(found, settled.tolist(), strict=True)]
