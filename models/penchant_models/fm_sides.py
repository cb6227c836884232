"""The users and the items of the factorization machine's sampler. One class serves both."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from penchant_models import shards
from penchant_models.data import Floats, Indices, Longs
from penchant_models.fitted import FACTORS, ITEM_BIAS, USER_BIAS
from penchant_models.kernels import sampling
from penchant_models.kernels.lanes import aligned
from penchant_models.training import base_vector, by_column, history_matrix, initial_vectors

Key = tuple[int, ...]  # names a random stream

HISTORY_POWER = 0.5
OVERSHOOT = 0.4
PRIOR_SHAPE, PRIOR_RATE = 1.0, 0.1  # of the Gamma priors on precisions
NOISE_SHAPE = 10.0  # of the Gamma prior on a user's noise precision: the typical noise counts as 20 of their ratings
LEAST_NOISE = 0.01  # a variance that every rating adds, so that equal ratings cannot make a precision infinite

# Where the chain starts. Rows start loose, because a factor that is squeezed out early takes very long to come back.
INITIAL_SPREAD, ROW_PRECISION, FEATURE_PRECISION = 0.1, 10.0, 150.0
SENSITIVITY_PRECISIONS = 50.0, 300.0  # of a user's factor on the items' biases, and of what a feature adds to it
ROW_WORK = 20  # what a row costs beyond its ratings, in ratings

_QUANTILES: Floats = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


class Grouped(NamedTuple):
    """The ratings, grouped by one side's rows."""

    offsets: Longs
    others: Indices
    targets: Floats
    contexts: Indices  # empty if the model has no context features


def draw_normals(like: Floats, random: np.random.Generator) -> Floats:
    """Standard normals in the shape of a padded table, by looking up 16 random bits each. On sparse data NumPy's own
    generator would take a third of a sweep."""
    bits = np.asarray(random.bit_generator.random_raw(like.size // 4)).view(np.uint16)
    return _QUANTILES.take(bits, mode="wrap").reshape(like.shape)


def draw_precision(table: Floats, random: np.random.Generator) -> Floats:
    """For each column, the precision of a zero-mean Gaussian that gave its values."""
    gammas = random.standard_gamma(PRIOR_SHAPE + len(table) / 2, table.shape[1], np.float32)
    return np.asarray(gammas / (PRIOR_RATE + np.einsum("ij,ij->j", table, table) / 2))


class Side:
    """Row r has the vector x_r ~ N(base + Σ_f x_rf v_f, diag(λ)⁻¹), and each group of features has its own λ for v.

    The features are the row's attributes, the other side's rows that it shares a rating with, and for an item, the log
    of its count of ratings. A user also has a noise precision, and the 1 that meets the item's bias is free to vary.
    """

    def __init__(self, attributes: sparse.csr_array, groups: Indices, others: int, bias: int, rank: int, key: Key):
        random = np.random.default_rng(key)
        self.attributes, self.others = attributes, others
        self.is_users, self.free = bias == USER_BIAS, (bias, FACTORS.start + rank)
        sizes = [*np.bincount(groups), others, *([] if self.is_users else [1])]
        self.groups = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
        self.spans = list(pairwise(np.cumsum([0, *sizes])))
        self.vectors = initial_vectors(attributes.shape[0], bias, rank, INITIAL_SPREAD, random)
        self.base = base_vector(bias, rank)
        count, width = self.vectors.shape
        self.moving = np.zeros(width, np.float32)
        self.moving[slice(*self.free)] = 1
        self.table, self.means = aligned(len(self.groups), width), aligned(count, width)
        self.residuals = aligned(count, width)
        self.precision = np.full(width, ROW_PRECISION, np.float32)
        self.feature_precisions = np.full((len(sizes), width), FEATURE_PRECISION, np.float32)
        self._hold_sensitivity()
        self.weights = np.ones(count, np.float32)  # the noise precisions

    @property
    def noise(self) -> float:
        """The variance of a typical user's errors."""
        return 1 / float(self.weights.mean())

    def move_to(self, ratings: Grouped) -> None:
        self.ratings, self.counts = ratings, np.diff(ratings.offsets)
        history = history_matrix(ratings.offsets, ratings.others, self.others, HISTORY_POWER)
        parts = [self.attributes, history]
        if not self.is_users:
            logs = np.log1p(self.counts, dtype=np.float32)
            parts.append(sparse.csr_array(((logs - logs.mean()) / max(logs.std(), 0.1))[:, None]))
        features = sparse.hstack([part.tocsc() for part in parts], "csc")
        self.columns = by_column(features)
        self.means[:] = features @ self.table + self.base
        self.shards = shards.split(ratings.offsets, ROW_WORK)

    def draw_rows(self, other: "Side", occasions: tuple[Floats, Floats], key: Key) -> None:
        offsets, others, targets, contexts = self.ratings
        halves = (self.counts / 2 if self.is_users else np.empty(0)).astype(np.float32)
        rates = NOISE_SHAPE * self.noise + LEAST_NOISE * halves

        def draw(shard: tuple[int, int]) -> None:
            rows, random = slice(*shard), np.random.default_rng((*key, shard[0]))
            sampling.draw_rows(
                (offsets[shard[0] : shard[1] + 1], others, targets, contexts),
                occasions,
                (other.vectors, other.weights),
                (self.vectors[rows], self.weights[rows]),
                (self.means[rows], self.precision[None], self.free),
                (random.standard_gamma(NOISE_SHAPE + halves[rows], dtype=np.float32), rates[rows]),
                draw_normals(self.vectors[rows], random),
                OVERSHOOT,
            )

        shards.run(draw, self.shards)

    def draw_prior(self, key: Key) -> None:
        """Draws the base, the features' vectors and the precisions, given the rows."""
        random, residuals = np.random.default_rng(key), np.subtract(self.vectors, self.means, out=self.residuals)
        spreads, count = self.moving / np.sqrt(self.precision), len(residuals) + 1
        shift = np.ones(len(residuals), np.float32) @ residuals / count
        shift += spreads * random.standard_normal(len(shift), np.float32) / count**0.5
        self.base += shift
        residuals -= shift

        shocks = draw_normals(self.table, random)
        shocks *= spreads
        penalties = self.feature_precisions / self.precision
        sampling.draw_features(self.columns, self.groups, penalties, shocks, self.table, residuals)
        np.subtract(self.vectors, residuals, out=self.means)
        self.feature_precisions = np.array([draw_precision(self.table[slice(*span)], random) for span in self.spans])
        self.precision = draw_precision(residuals, random)
        self._hold_sensitivity()

    def _hold_sensitivity(self) -> None:
        """Left to learn these precisions, the chain drifts to where one product stands in for both biases."""
        if self.is_users:
            self.precision[ITEM_BIAS], self.feature_precisions[:, ITEM_BIAS] = SENSITIVITY_PRECISIONS
