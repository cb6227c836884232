"""The first shortlist of many users at once, which settles nearly all their pages without holding the GIL."""

import numpy as np

from penchant_models.data import Ratings, read_only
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
    ceilings = np.zeros(len(items), np.float32)
    shortlist_each(
        (ratings.offsets, ratings.items, ratings.values, ratings.times),
        (ranker.levels.parts, ranker.shares),
        ranker.arrays,
        ranker.content.parts,
        (read_only(model.vectors), read_only(model.added), posterior.vectors),
        exponents(ranker, model),
        (scratch(ranker.size), *Sieve.of(query, ranker.size).arrays()),
        (items, scores, predicted, ceilings),
    )
    order = np.lexsort((items, -scores))[:, query.offset : end]
    page = np.arange(len(items))[:, None], order

    users, lengths = ratings.users(), np.diff(ratings.offsets)
    averse = np.bincount(users[ranker.levels.dislikes(ratings)], minlength=len(items)) > AVERSE * lengths
    settled = (ceilings >= 0) & (scores[page][:, -1] > ceilings) & ~averse
    settled[users[~current(ratings)]] = False
    sources = posterior.sources[:, None].repeat(query.n, axis=1)
    found = map(Ranked, items[page], scores[page], model.link.rating(predicted[page]), sources)
    return [one if done else None for one, done in zip(found, settled.tolist(), strict=True)]
