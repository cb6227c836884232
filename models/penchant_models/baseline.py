"""The bias-only baseline: z ≈ b_u + b_i, by alternating ridge regressions."""

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data import Floats, Longs, Ratings, Scale
from penchant_models.fitted import ITEM_BIAS, USER_BIAS, FoldIn, RatingModel
from penchant_models.link import Response
from penchant_models.spread import Corpus, Spread
from penchant_models.training import Catalogue, base_vector, constant

USER_PENALTY, ITEM_PENALTY = 5.0, 5.0  # in ratings: a mean of that many is trusted by half
ROUNDS = 4


class Baseline:
    def __init__(self, data: Corpus, ratings: Spread) -> None:
        self.catalogue, self.response = Catalogue(data.item_features, data.scale), data.response
        self.item_biases = np.zeros(len(data.items), np.float32)
        self.move_to(ratings)

    def move_to(self, ratings: Spread) -> None:
        self.ratings = ratings

    def step(self) -> None:
        sums = np.sum(self.ratings.parts.ask(_item_sums, self.response, self.item_biases), axis=0)
        self.item_biases = (sums / (self.ratings.item_counts + ITEM_PENALTY)).astype(np.float32)

    def model(self) -> RatingModel:
        return _bias_model(self.catalogue, self.item_biases, self.ratings.item_counts, self.response)


def from_means(counts: ArrayLike, means: ArrayLike, scale: Scale) -> RatingModel:
    """The baseline that each item's count and mean rating give, with the users' biases taken as zero."""
    counts = np.asarray(counts, np.int64)
    means = np.where(counts > 0, np.asarray(means, np.float64), 0)
    mean = float(counts @ means + sum(scale) / 2) / (int(counts.sum()) + 1)
    response = Response(low=scale.low, high=scale.high, mean=mean, deviation=(scale.high - scale.low) / 4 or 1)
    biases = (means - mean) / response.deviation * counts / (counts + ITEM_PENALTY)
    return _bias_model(Catalogue([{}] * len(counts), scale), biases, counts, response)


def _item_sums(ratings: Ratings, response: Response, item_biases: Floats) -> Floats:
    """What each item's ratings add up to, once their users' biases are fitted and taken out."""
    users, targets = ratings.users(), response.standardise(ratings.values)
    sums = np.bincount(users, targets - item_biases[ratings.items], ratings.n_users)
    user_biases = (sums / (np.diff(ratings.offsets) + USER_PENALTY)).astype(np.float32)
    return np.bincount(ratings.items, targets - user_biases[users], len(item_biases)).astype(np.float32)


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
