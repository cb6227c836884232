"""Probabilistic matrix factorization and its constrained form (Salakhutdinov and Mnih 2007), fitted by SGD.

With the ratings mapped to t in [0, 1], both minimise

    ½ Σ (t − σ(b_u + b_i + p_u·q_i))² + ½ Σ_u λ_u |p_u − m_u|² + ½ Σ_i λ_i |q_i|² + ½ λ_w Σ_j |w_j|²

In `pmf` the prior mean m_u is zero. In `cpmf` it is Σ_j w_j / n_u over the items that the user rated, so a user with
few ratings resembles those who chose the same items. `Response` gives the units in which the code works.
"""

from itertools import pairwise

import numpy as np

from penchant_models import shards
from penchant_models.config import Frozen
from penchant_models.data import Dataset, Floats, Indices, Longs, Ratings
from penchant_models.fitted import ITEM_BIAS, USER_BIAS, RatingModel
from penchant_models.kernels.descent import descend
from penchant_models.kernels.lanes import aligned
from penchant_models.link import Response
from penchant_models.training import (
    Catalogue,
    base_vector,
    by_column,
    constant,
    free_columns,
    history_matrix,
    history_settings,
    initial_vectors,
    principal_axes,
    ridge_round,
)

Block = tuple[Indices, Indices, Floats]

INITIAL_SPREAD = 0.02
SLOWDOWN = 2  # the step size at epoch t is the learning rate over 1 + t / SLOWDOWN
ROW_PENALTY, BIAS_PENALTY = 4.5, 3.0  # the part of λ that does not grow with a row's ratings
HISTORY_PENALTY, HISTORY_BIAS_PENALTY = 1.5, 30.0  # λ_w, in units of λ_u × the users' mean 1/n
BLOCK_RATINGS, MOST_BANDS = 30_000, 16


class PmfConfig(Frozen):
    """`Params` with every choice made. `regularization` is what each of a row's ratings adds to its λ."""

    constrained: bool
    rank: int
    learning_rate: float
    regularization: float
    biases: bool
    seed: int


class Descent:
    """Trains `pmf` or `cpmf`."""

    def __init__(self, data: Dataset, ratings: Ratings, config: PmfConfig) -> None:
        self.config, self.catalogue = config, Catalogue(data.item_features, data.scale)
        self.response = Response.of(data.ratings.values, logistic=True)
        self.move_to(ratings)

    def move_to(self, ratings: Ratings) -> None:
        """Starts afresh: early stopping is part of the regularisation, and needs every rating seen equally often."""
        config, n_items = self.config, self.catalogue.size
        random = np.random.default_rng(config.seed)
        self.epoch = 0
        self.users = initial_vectors(ratings.n_users, USER_BIAS, config.rank, INITIAL_SPREAD, random)
        self.items = initial_vectors(n_items, ITEM_BIAS, config.rank, INITIAL_SPREAD, random)
        self.user_base = base_vector(USER_BIAS, config.rank)
        if config.biases:
            self.user_base[USER_BIAS] = self.users[:, USER_BIAS] = self.response.score_for(self.response.mean)
        width = len(self.user_base)
        learned = [free_columns(bias if config.biases else None, config.rank) for bias in (USER_BIAS, ITEM_BIAS)]
        self.moving = aligned(2, width)
        for moving, free in zip(self.moving, learned, strict=True):
            moving[free] = 1
        self.penalties = self.moving * ROW_PENALTY
        self.penalties[:, :2] *= BIAS_PENALTY / ROW_PENALTY
        self.rating_penalties = self.moving[0] * config.regularization
        self.rating_penalties[USER_BIAS] = 0
        self.counts, self.user_counts = np.bincount(ratings.items, minlength=n_items), np.diff(ratings.offsets)
        self.rounds = _rounds(ratings, self.response.standardise(ratings.values), self.counts, random)
        self.means = aligned(*self.users.shape) + self.user_base
        self.implicit = aligned(n_items if config.constrained else 0, width)
        if config.constrained:
            self.histories = by_column(history_matrix(ratings.offsets, ratings.items, n_items, 1))
            penalties = np.where(np.arange(width) == USER_BIAS, HISTORY_BIAS_PENALTY, HISTORY_PENALTY)
            self.history_penalty = penalties * np.mean(1 / np.maximum(self.user_counts, 1))

    def step(self) -> None:
        rate = self.config.learning_rate / (1 + self.epoch / SLOWDOWN)
        rates, response = self.moving * np.float32(rate), self.response
        decays = 1 - np.float32(rate) * self.rating_penalties[None]
        settings = self.users, self.items, rates, decays, (response.floor, response.span, response.steepness)
        for blocks in self.rounds:
            shards.run(lambda block: descend(block, *settings), blocks)
        with np.errstate(all="ignore"):  # a diverged run is caught by its model's check
            user_keep, item_keep = 1 / (1 + rate * self.penalties)
            self.items *= item_keep
            residuals = self.users - self.means
            if self.config.constrained:
                ridge_round(self.histories, self.history_penalty, self.implicit, residuals)
                self.means = self.users - residuals
            self.users -= residuals * (1 - user_keep)
        self.epoch += 1

    def model(self) -> RatingModel:
        settings = history_settings(self.user_counts, 1)
        around_mean = self.moving[0] * settings.noise / np.maximum(self.penalties[0], 1)
        rotation = principal_axes(self.users, self.user_counts, self.config.rank)
        # In a fold-in, each rated item's variance adds to the user's λ, as `regularization` did here.
        variances = np.broadcast_to(self.rating_penalties, self.items.shape)
        return self.catalogue.model(
            self.items @ rotation,
            variances,
            self.counts,
            user_side=constant(self.user_base),
            user_variances=(around_mean, (self.means @ rotation).var(axis=0)),
            settings=settings,
            response=self.response,
            implicit=self.implicit @ rotation,
        )


def _rounds(ratings: Ratings, targets: Floats, counts: Longs, random: np.random.Generator) -> list[list[Block]]:
    """Shuffles the ratings into a grid of user × item blocks. The blocks of one round share no user and no item."""
    bands = min(2 ** int(np.log2(max(len(ratings) / BLOCK_RATINGS, 1)) / 2), MOST_BANDS)
    users = ratings.users()
    user_bands, item_bands = (
        ((np.cumsum(sizes) - sizes) * bands // (len(ratings) + 1)).astype(np.uint8)
        for sizes in (np.diff(ratings.offsets), counts)
    )
    cells = (item_bands[ratings.items] - user_bands[users]) % bands * bands + user_bands[users]
    order = np.argsort(cells, kind="stable").astype(np.int32)

    def block(number: int, rows: Indices) -> Block:
        np.random.default_rng((seed, number)).shuffle(rows)
        return users[rows], ratings.items[rows], targets[rows]

    seed, ends = int(random.integers(2**31)), np.cumsum(np.bincount(cells, minlength=bands * bands))
    blocks = shards.run(lambda cell: block(cell[0], order[slice(*cell[1])]), list(enumerate(pairwise([0, *ends]))))
    return [blocks[start : start + bands] for start in range(0, len(blocks), bands)]
