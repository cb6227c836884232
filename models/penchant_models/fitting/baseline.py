"""The bias-only baseline: z ≈ b_u + b_i, by alternating ridge regressions."""

import numpy as np

from penchant_models.data import Floats, Ratings
from penchant_models.data.response import Response
from penchant_models.parallel import PartitionedDataset, PartitionedRatings
from penchant_models.rating.biases import ITEM_PENALTY, USER_PENALTY, bias_model
from penchant_models.rating.cold_start import ModelBuilder
from penchant_models.rating.model import RatingModel

ROUNDS = 4  # of alternating between users and items; more changes little


class BaselineTrainer:
    def __init__(self, data: PartitionedDataset, ratings: PartitionedRatings) -> None:
        self.builder, self.response = ModelBuilder(data.item_features, data.scale), data.response
        self.item_biases = np.zeros(len(data.items), np.float32)
        self.move_to(ratings)

    def move_to(self, ratings: PartitionedRatings) -> None:
        self.ratings = ratings

    def step(self) -> None:
        sums = np.sum(self.ratings.parts.compute(_item_sums, self.response, self.item_biases), axis=0)
        self.item_biases = (sums / (self.ratings.item_counts + ITEM_PENALTY)).astype(np.float32)

    def model(self) -> RatingModel:
        return bias_model(self.builder, self.item_biases, self.ratings.item_counts, self.response)


def _item_sums(ratings: Ratings, response: Response, item_biases: Floats) -> Floats:
    """What each item's ratings add up to, once their users' biases are fitted and taken out."""
    users, targets = ratings.users(), response.standardise(ratings.values)
    sums = np.bincount(users, targets - item_biases[ratings.items], ratings.n_users)
    user_biases = (sums / (np.diff(ratings.offsets) + USER_PENALTY)).astype(np.float32)
    return np.bincount(ratings.items, targets - user_biases[users], len(item_biases)).astype(np.float32)
