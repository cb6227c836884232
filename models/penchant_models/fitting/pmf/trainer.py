"""Probabilistic matrix factorization and its constrained form (Salakhutdinov and Mnih 2007), fitted by SGD.

With the ratings mapped to t in [0, 1], both minimise

    ½ Σ (t − σ(b_u + b_i + p_u·q_i))² + ½ Σ_u λ_u |p_u − m_u|² + ½ Σ_i λ_i |q_i|² + ½ λ_w Σ_j |w_j|²

In `pmf` the prior mean m_u is zero. In `cpmf` it is Σ_j w_j / n_u over the items that the user rated, so a user with
few ratings resembles those who chose the same items. `Response` gives the units in which the code works.
"""

import numpy as np

from penchant_models.config import Frozen
from penchant_models.fitting.base import free_columns, history_settings, initial_vectors, principal_axes
from penchant_models.fitting.pmf.grid import Grid
from penchant_models.fitting.svdpp import ImplicitFeedback
from penchant_models.kernels.simd import aligned
from penchant_models.parallel import PartitionedCsr, PartitionedDataset, PartitionedRatings
from penchant_models.rating.cold_start import ModelBuilder, base_vector, constant
from penchant_models.rating.model import ITEM_BIAS, USER_BIAS, RatingModel

INITIAL_SPREAD = 0.02  # of the random factors: more learns sooner, and leaves noise in rarely rated rows
SLOWDOWN = 2  # the step size at epoch t is the learning rate over 1 + t / SLOWDOWN; more settles later
ROW_PENALTY, BIAS_PENALTY = 4.5, 3.0  # the fixed part of λ: more shrinks the rows that have few ratings
HISTORY_PENALTY, HISTORY_BIAS_PENALTY = 1.5, 30.0  # λ_w, in units of λ_u × the users' mean 1/n


class PmfConfig(Frozen):
    """`Params` with every choice made. `regularization` is what each of a row's ratings adds to its λ."""

    constrained: bool
    rank: int
    learning_rate: float
    regularization: float
    biases: bool
    seed: int


class PmfTrainer:
    """Trains `pmf` or `cpmf`."""

    def __init__(self, data: PartitionedDataset, ratings: PartitionedRatings, config: PmfConfig) -> None:
        self.config, self.builder = config, ModelBuilder(data.item_features, data.scale)
        self.response = data.response.model_copy(update={"logistic": True})
        self.move_to(ratings)

    def move_to(self, ratings: PartitionedRatings) -> None:
        """Starts afresh: early stopping is part of the regularisation, and needs every rating seen equally often."""
        config, n_items = self.config, self.builder.size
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
        self.counts, self.user_counts = ratings.item_counts, np.diff(ratings.offsets)
        self.grid = Grid(ratings, self.response, config.seed)
        self.means = aligned(*self.users.shape) + self.user_base
        if config.constrained:
            _, by_item = PartitionedCsr.by_user_and_item(ratings, self.response, has_contexts=False)
            self.implicit = ImplicitFeedback(self.user_counts, by_item, 1, aligned(n_items, width))
            penalties = np.where(np.arange(width) == USER_BIAS, HISTORY_BIAS_PENALTY, HISTORY_PENALTY)
            self.history_penalty = (penalties * np.mean(1 / np.maximum(self.user_counts, 1))).astype(np.float32)

    def step(self) -> None:
        rate = self.config.learning_rate / (1 + self.epoch / SLOWDOWN)
        rates, response = self.moving * np.float32(rate), self.response
        decays = 1 - np.float32(rate) * self.rating_penalties[None]
        self.grid.epoch(self.users, self.items, (rates, decays, (response.floor, response.span, response.steepness)))
        with np.errstate(all="ignore"):  # a diverged run is caught by its model's check
            user_keep, item_keep = 1 / (1 + rate * self.penalties)
            self.items *= item_keep
            residuals = self.users - self.means
            if self.config.constrained:
                handed = self.implicit.parts[0].put(residuals)
                residuals = self.implicit.regress(self.history_penalty, handed, None).compute(np.asarray)
                self.means = self.users - residuals
            self.users -= residuals * (1 - user_keep)
        self.epoch += 1

    def model(self) -> RatingModel:
        settings = history_settings(self.user_counts, 1)
        around_mean = self.moving[0] * settings.noise / np.maximum(self.penalties[0], 1)
        rotation = principal_axes(self.users, self.user_counts, self.config.rank)
        # In a fold-in, each rated item's variance adds to the user's λ, as `regularization` did here.
        variances = np.broadcast_to(self.rating_penalties, self.items.shape)
        return self.builder.model(
            self.items @ rotation,
            variances,
            self.counts,
            user_side=constant(self.user_base),
            user_variances=(around_mean, np.asarray((self.means @ rotation).var(axis=0), np.float32)),
            settings=settings,
            response=self.response,
            implicit=self.implicit.table() @ rotation if self.config.constrained else None,
        )
