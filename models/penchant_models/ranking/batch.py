"""The first shortlist of many users at once, which settles nearly all their pages without holding the GIL."""

import numpy as np

from penchant_models.data import Ratings
from penchant_models.fitted import RatingModel
from penchant_models.kernels.shortlists import shortlist_each
from penchant_models.ranker import Ranker
from penchant_models.ranking.cut import first_count
from penchant_models.ranking.history import current
from penchant_models.ranking.links import scratch
from penchant_models.ranking.query import Query, Ranked, Sieve
from penchant_models.ranking.scoring import AVERSE, exponents


def pages(ranker: Ranker, model: RatingModel, ratings: Ratings, query: Query) -> list[Ranked | None]:
    """Each user's page, or None where it takes more than the first shortlist."""
    end, count = query.offset + query.n, first_count(query)
    if not (query.is_plain() and query.n and count < ranker.size):
        return [None] * ratings.n_users
    posterior, shape = model.solve(ratings), (ratings.n_users, count)
    items, scores, predicted = np.zeros(shape, np.int32), np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    ceilings = np.full(len(items), np.inf, np.float32)
    shortlist_each(
        (ratings.offsets, ratings.items, ratings.values, ratings.times),
        (ranker.levels.parts, ranker.shares, 1 - AVERSE),
        ranker.arrays,
        ranker.content.parts,
        (*model.item_tables, posterior.vectors),
        exponents(ranker, model),
        (scratch(ranker.size), *Sieve.of(query, ranker.size).arrays()),
        (items, scores, predicted, ceilings),
    )
    page = np.arange(len(items))[:, None], np.lexsort((items, -scores))[:, query.offset : end]
    items, scores, predicted = items[page], scores[page], predicted[page]
    settled = scores[:, -1] > ceilings
    if len(ratings.context_table) > 1:
        settled[ratings.users()[~current(ratings)]] = False
    sources = posterior.sources[:, None].repeat(query.n, axis=1)
    found = map(Ranked, items, scores, model.link.rating(predicted), sources)
    return [one if done else None for one, done in zip(found, settled.tolist(), strict=True)]
