"""The bias-only baseline: z ≈ b_u + b_i, by alternating ridge regressions."""

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data import Dataset, Longs, Ratings, Scale
from penchant_models.fitted import ITEM_BIAS, USER_BIAS, FoldIn, RatingModel
from penchant_models.link import Response
from penchant_models.training import Catalogue, base_vector, constant

USER_PENALTY, ITEM_PENALTY = 5.0, 5.0  # in ratings: a mean of that many is trusted by half
ROUNDS = 4


class Baseline:
    def __init__(self, data: Dataset, ratings: Ratings) -> None:
        self.catalogue, self.response = Catalogue(data.item_features, data.scale), Response.of(data.ratings.values)
        self.item_biases = np.zeros(len(data.items), np.float32)
        self.move_to(ratings)

    def move_to(self, ratings: Ratings) -> None:
        self.users, self.items = ratings.users(), ratings.items
        self.targets = self.response.standardise(ratings.values)
        self.user_counts = np.diff(ratings.offsets)
        self.counts = np.bincount(self.items, minlength=len(self.item_biases))

    def step(self) -> None:
        sums = np.bincount(self.users, self.targets - self.item_biases[self.items], len(self.user_counts))
        user_biases = (sums / (self.user_counts + USER_PENALTY)).astype(np.float32)
        sums = np.bincount(self.items, self.targets - user_biases[self.users], len(self.counts))
        self.item_biases = (sums / (self.counts + ITEM_PENALTY)).astype(np.float32)

    def model(self) -> RatingModel:
        return _bias_model(self.catalogue, self.item_biases, self.counts, self.response)


def from_means(counts: ArrayLike, means: ArrayLike, scale: Scale) -> RatingModel:
    """The baseline that each item's count and mean rating give, with the users' biases taken as zero."""
    counts = np.asarray(counts, np.int64)
    means = np.where(counts > 0, np.asarray(means, np.float64), 0)
    mean = float(counts @ means + sum(scale) / 2) / (int(counts.sum()) + 1)
    response = Response(low=scale.low, high=scale.high, mean=mean, deviation=(scale.high - scale.low) / 4 or 1)
    biases = (means - mean) / response.deviation * counts / (counts + ITEM_PENALTY)
    return _bias_model(Catalogue([{}] * len(counts), scale), biases, counts, response)


def _bias_model(catalogue: Catalogue, biases: ArrayLike, counts: Longs, response: Response) -> RatingModel:
    vectors = np.tile(base_vector(ITEM_BIAS, 0), (len(counts), 1))
    vectors[:, ITEM_BIAS] = biases
    settings = FoldIn()
    variances = np.zeros_like(vectors)
    variances[:, ITEM_BIAS] = settings.noise / (counts + ITEM_PENALTY)
    user = base_vector(USER_BIAS, 0)
    around_mean = np.zeros_like(user)
    around_mean[USER_BIAS] = settings.noise / USER_PENALTY
    return catalogue.model(
        vectors,
        variances,
        counts,
        user_side=constant(user),
        user_variances=(around_mean, np.zeros_like(user)),
        settings=settings,
        response=response,
    )
