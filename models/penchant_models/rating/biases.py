"""A model of user and item biases alone: the baseline, and what serves before the first training run."""

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data import Longs, Scale
from penchant_models.data.response import Response
from penchant_models.rating.cold_start import ModelBuilder, base_vector, constant
from penchant_models.rating.model import ITEM_BIAS, USER_BIAS, FoldIn, RatingModel

USER_PENALTY, ITEM_PENALTY = 5.0, 5.0  # the mean of this many ratings is trusted by half; more is slower to trust


def from_means(counts: ArrayLike, means: ArrayLike, scale: Scale) -> RatingModel:
    """The baseline that each item's count and mean rating give, with the users' biases taken as zero."""
    counts = np.asarray(counts, np.int64)
    means = np.where(counts > 0, np.asarray(means, np.float64), 0)
    mean = float(counts @ means + sum(scale) / 2) / (int(counts.sum()) + 1)
    low, high = scale
    if (
        counts.sum() > 1 and (means[counts > 0] == high).all()
    ):  # likes only, which say nothing of one item against another
        low = mean = high
    response = Response(low=low, high=high, mean=mean, deviation=(scale.high - scale.low) / 4 or 1)
    biases = (means - mean) / response.deviation * counts / (counts + ITEM_PENALTY)
    return bias_model(ModelBuilder([{}] * len(counts), scale), biases, counts, response)


def bias_model(builder: ModelBuilder, biases: ArrayLike, counts: Longs, response: Response) -> RatingModel:
    vectors = np.tile(base_vector(ITEM_BIAS, 0), (len(counts), 1))
    vectors[:, ITEM_BIAS] = biases
    settings = FoldIn()
    variances = np.zeros_like(vectors)
    variances[:, ITEM_BIAS] = settings.noise / (counts + ITEM_PENALTY)
    user = base_vector(USER_BIAS, 0)
    around_mean = np.zeros_like(user)
    around_mean[USER_BIAS] = settings.noise / USER_PENALTY
    return builder.model(
        vectors,
        variances,
        counts,
        user_side=constant(user),
        user_variances=(around_mean, np.zeros_like(user)),
        settings=settings,
        response=response,
    )
