"""Picks little-seen items for a share of a list's places.

They are drawn at random, so that each of them is shown to somebody. An item's weight in the draw is

    prior × (1 + its users)⁻² × (its match with the history + LEAST_MATCH)³ × √(its affinity over a stranger's)
"""

from collections.abc import Sequence

import numpy as np

from penchant_models.data import Floats
from penchant_models.kernels.inverted_index import CROWD
from penchant_models.kernels.sampling import race
from penchant_models.kernels.signals import AFFINITY, MISMATCH, POPULARITY
from penchant_models.ranking import ItemFilter, Query, Ranker, Taste
from penchant_models.ranking.top_k import Shortlist, top_k

LITTLE = 10  # an item is little seen with fewer users than this, and than the median item
LEAST_MATCH = 0.02  # more shows more items to users whom they do not suit
MOST_LIFT = 100.0  # of the affinity: more favours the items that already have users


def drawn(ranker: Ranker, tastes: Sequence[Taste], query: Query, item_filter: ItemFilter, count: int) -> Shortlist:
    """The first `count` items of the draw, or all that there are."""
    trends, weights = query.trends or ranker.trends, _weights(ranker, query)
    race(weights, np.array(query.keys_of(ranker.size)), query.seed)
    within = item_filter.within(weights > 0)
    within = within._replace(boost=weights if within.boost is None else weights * within.boost)

    def shortlist(size: int) -> Shortlist:
        if query.candidates is None:
            items = np.unique(
                np.concatenate(
                    [ranker.shortlist(one.actions, trends, within, size, borrowing=False).items for one in tastes]
                )
            )
        else:
            items = within.select(query.candidates)
        suits = np.zeros(len(items), np.float32)
        for one in tastes:
            _, signals, terms = ranker.describe(one.actions, trends, items, borrowing=False)
            lifts = np.exp(signals[:, AFFINITY] - signals[:, POPULARITY]) * (1 + len(one.actions) / 2)
            suits += (terms[MISMATCH] + 1 + LEAST_MATCH) ** 3 * np.sqrt(lifts.clip(1, MOST_LIFT))
        return Shortlist(items, within.boosted(items, suits))

    return top_k(shortlist, count)


def _weights(ranker: Ranker, query: Query) -> Floats:
    """0 for an item that has been seen enough. The little-seen trained items share a prior, as one batch does."""
    trained, users = ranker.trained, (query.trends or ranker.trends).recent(ranker.size)
    users[:trained] = np.maximum(users[:trained], ranker.counts[:-1])
    little = users < min(LITTLE, max(ranker.median_users, 2))
    priors = ranker.content.priors(slice(None))
    priors[:trained] = CROWD / (CROWD + little[:trained].sum())
    return np.asarray(little * priors / np.square(1 + users), np.float32)
