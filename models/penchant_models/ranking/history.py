"""Which of a user's ratings the ranker reads, and how much each weighs."""

from typing import Self

import numpy as np

from penchant_models.config import Frozen
from penchant_models.data import Floats, Indices, Longs, Mask, Ratings, Scale
from penchant_models.kernels import history
from penchant_models.link import Response

LONGEST = 2000  # older ratings are not read, which bounds the cost of any one user
DISLIKED, ACCEPTED = 0.6, 0.2  # shares of the way from the mean rating down to the bottom of the scale


class Levels(Frozen):
    """Where the training ratings lie on their scale."""

    disliked: float = -2e30  # a rating up to here is no sign of interest
    accepted: float = -1e30  # one from here up is a full one
    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def of(cls, response: Response, scale: Scale) -> Self:
        mean, deviation = response.mean, response.deviation
        depth = max(mean - scale.low, deviation)
        return cls(disliked=mean - DISLIKED * depth, accepted=mean - ACCEPTED * depth, mean=mean, deviation=deviation)

    @property
    def parts(self) -> history.Levels:
        return self.disliked, self.accepted, self.mean, self.deviation

    def dislikes(self, ratings: Ratings) -> Mask:
        return (ratings.values <= self.disliked) & (ratings.items >= 0)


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
