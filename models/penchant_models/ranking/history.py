"""Which of a user's ratings the ranker reads, and how much each weighs."""

from typing import NamedTuple, Self

import numpy as np

from penchant_models.config import Frozen
from penchant_models.data import Dataset, Floats, Indices, Mask, Ratings
from penchant_models.kernels.history import weigh
from penchant_models.link import Response

LONGEST = 2000  # older ratings are not read, which bounds the cost of any one user
DISLIKED, ACCEPTED = 0.6, 0.2  # shares of the way from the mean rating down to the bottom of the scale


class History(NamedTuple):
    items: Indices  # newest first, without the disliked and the unknown ones
    views: Floats  # items × VIEWS


class Levels(Frozen):
    """Where the training ratings lie on their scale."""

    disliked: float = -2e30  # a rating up to here is no sign of interest
    accepted: float = -1e30  # one from here up is a full one
    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def of(cls, data: Dataset) -> Self:
        response = Response.of(data.ratings.values)
        mean, deviation = response.mean, response.deviation
        depth = max(mean - data.scale.low, deviation)
        return cls(disliked=mean - DISLIKED * depth, accepted=mean - ACCEPTED * depth, mean=mean, deviation=deviation)

    def history(self, ratings: Ratings) -> History:
        """One user's."""
        if len(ratings) > LONGEST or len(ratings.context_table) > 1:
            ratings = ratings.where(current(ratings))
        levels = self.disliked, self.accepted, self.mean, self.deviation
        return History(*weigh(ratings.items, ratings.values, ratings.times, *levels))


def current(ratings: Ratings) -> Mask:
    """Marks each user's newest rating of each item, as far back as LONGEST rows."""
    users = ratings.users()
    keep = np.arange(len(ratings)) >= (ratings.offsets[1:] - LONGEST)[users]
    if ratings.contexts.any():
        order = np.lexsort((ratings.items, users))
        keep[order[:-1]] &= (np.diff(ratings.items[order]) != 0) | (np.diff(users[order]) != 0)
    return keep
