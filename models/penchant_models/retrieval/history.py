"""Which of a user's ratings the ranker reads, and how much each weighs."""

import numpy as np

from penchant_models.data import Floats, Indices, Longs, Mask, Ratings

LONGEST = 2000  # older ratings are not read, which bounds the cost of any one user


def columns(ratings: Ratings) -> tuple[Indices, Floats, Longs]:
    """The items, values and times of one user's current ratings."""
    if len(ratings) > LONGEST or len(ratings.context_table) > 1:
        ratings = ratings.where(current(ratings))
    return ratings.items, ratings.values, ratings.times


def current(ratings: Ratings) -> Mask:
    """Marks each user's newest rating of each item, as far back as LONGEST rows."""
    users = ratings.users()
    keep = np.arange(len(ratings)) >= (ratings.offsets[1:] - LONGEST)[users]
    if ratings.contexts.any():
        order = np.lexsort((ratings.items, users))
        keep[order[:-1]] &= (np.diff(ratings.items[order]) != 0) | (np.diff(users[order]) != 0)
    return keep
