"""The users and the items of the factorization machine's sampler. One class serves both."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from penchant_models import shards
from penchant_models.data import Floats, Indices
from penchant_models.fitted import FACTORS, ITEM_BIAS, USER_BIAS
from penchant_models.groups import Group, Groups, Implicit, Key, draw_normals, draw_shocks
from penchant_models.hosts import Each
from penchant_models.kernels import sampling
from penchant_models.kernels.lanes import aligned
from penchant_models.training import base_vector, by_column, initial_vectors

HISTORY_POWER = 0.5
OVERSHOOT = 0.4
PRIOR_SHAPE, PRIOR_RATE = 1.0, 0.1  # of the Gamma priors on precisions
NOISE_SHAPE = 10.0  # of the Gamma prior on a user's noise precision: the typical noise counts as 20 of their ratings
LEAST_NOISE = 0.01  # a variance that every rating adds, so that equal ratings cannot make a precision infinite

# Where the chain starts. Rows start loose, because a factor that is squeezed out early takes very long to come back.
INITIAL_SPREAD, ROW_PRECISION, FEATURE_PRECISION = 0.1, 10.0, 150.0
SENSITIVITY_PRECISIONS = 50.0, 300.0  # of a user's factor on the items' biases, and of what a feature adds to it
ROW_WORK = 20  # what a row costs beyond its ratings, in ratings


def draw_precision(table: Floats, random: np.random.Generator) -> Floats:
    """For each column, the precision of a zero-mean Gaussian that gave its values."""
    gammas = random.standard_gamma(PRIOR_SHAPE + len(table) / 2, table.shape[1], np.float32)
    return np.asarray(gammas / (PRIOR_RATE + np.einsum("ij,ij->j", table, table) / 2))


class Side:
    """Row r has the vector x_r ~ N(base + Σ_f x_rf v_f, diag(λ)⁻¹), and each group of features has its own λ for v.

    The features are the row's attributes, the other side's rows that it shares a rating with, and for an item, the log
    of its count of ratings. The second kind are the last group, and have their vectors in `implicit`. A user also has
    a noise precision, and the 1 that meets the item's bias is free to vary.
    """

    def __init__(self, attributes: sparse.csr_array, groups: Indices, others: int, bias: int, rank: int, key: Key):
        random = np.random.default_rng(key)
        self.attributes = attributes
        self.is_users, self.free = bias == USER_BIAS, (bias, FACTORS.start + rank)
        sizes = [*np.bincount(groups), *([] if self.is_users else [1])]
        self.groups = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
        self.spans = list(pairwise(np.cumsum([0, *sizes])))
        self.vectors = initial_vectors(attributes.shape[0], bias, rank, INITIAL_SPREAD, random)
        self.base = base_vector(bias, rank)
        count, width = self.vectors.shape
        self.moving = np.zeros(width, np.float32)
        self.moving[slice(*self.free)] = 1
        self.table, self.implicit = aligned(len(self.groups), width), aligned(others, width)
        self.means = aligned(count, width)
        self.precision = np.full(width, ROW_PRECISION, np.float32)
        self.feature_precisions = np.full((len(sizes) + 1, width), FEATURE_PRECISION, np.float32)
        self._hold_sensitivity()
        self.weights = np.ones(count, np.float32)  # the noise precisions

    @property
    def noise(self) -> float:
        """The variance of a typical user's errors."""
        return 1 / float(self.weights.mean())

    def move_to(self, ratings: Groups, others: Groups) -> None:
        self.ratings, self.counts = ratings, ratings.counts
        self.histories, features = Implicit(self.counts, others, HISTORY_POWER), self.attributes
        if not self.is_users:
            logs = np.log1p(self.counts, dtype=np.float32)
            features = sparse.hstack(
                [features, sparse.csr_array(((logs - logs.mean()) / max(logs.std(), 0.1))[:, None])]
            )
        self.columns = by_column(features)
        self.means[:] = features @ self.table + self.base
        self.histories.add_product(self.implicit, self.means)

    def draw_rows(self, other: "Side", occasions: tuple[Floats, Floats], key: Key) -> None:
        halves = (self.counts / 2 if self.is_users else np.empty(0)).astype(np.float32)
        gammas = np.random.default_rng((*key, 1)).standard_gamma(NOISE_SHAPE + halves, dtype=np.float32)
        rates = NOISE_SHAPE * self.noise + LEAST_NOISE * halves
        own = map(self.ratings.shares, (self.vectors, self.weights, self.means, gammas, rates))
        streams = Each((key, span.start) for span in self.ratings.spans)
        shared = (other.vectors, other.weights), occasions, (self.precision[None], self.free)
        drawn = self.ratings.parts.ask(_draw_rows, *own, streams, *shared)
        for span, rows in zip(self.ratings.spans, drawn, strict=True):
            self.vectors[span], self.weights[span] = rows

    def draw_prior(self, key: Key) -> None:
        """Draws the base, the features' vectors and the precisions, given the rows."""
        random, residuals = np.random.default_rng(key), np.subtract(self.vectors, self.means, out=self.means)
        spreads, count = (self.moving / np.sqrt(self.precision)).astype(np.float32), len(residuals) + 1
        shift = np.ones(len(residuals), np.float32) @ residuals / count
        shift += spreads * random.standard_normal(len(shift), np.float32) / count**0.5
        self.base += shift
        residuals -= shift

        penalties, shocks = self.feature_precisions / self.precision, draw_shocks(self.table, ((*key, 1), spreads))
        sampling.draw_features(self.columns, self.groups, penalties, shocks, self.table, residuals)
        self.histories.regress(penalties[-1], self.implicit, residuals, ((*key, 2), spreads))
        tables = [*(self.table[slice(*span)] for span in self.spans), self.implicit]
        self.feature_precisions = np.array([draw_precision(table, random) for table in tables])
        self.precision = draw_precision(residuals, random)
        self._hold_sensitivity()
        np.subtract(self.vectors, residuals, out=self.means)

    def _hold_sensitivity(self) -> None:
        """Left to learn these precisions, the chain drifts to where one product stands in for both biases."""
        if self.is_users:
            self.precision[ITEM_BIAS], self.feature_precisions[:, ITEM_BIAS] = SENSITIVITY_PRECISIONS


def _draw_rows(
    ratings: Group,
    vectors: Floats,
    weights: Floats,
    means: Floats,
    gammas: Floats,
    rates: Floats,
    stream: tuple[Key, int],
    other: tuple[Floats, Floats],
    occasions: tuple[Floats, Floats],
    prior: tuple[Floats, tuple[int, int]],
) -> tuple[Floats, Floats]:
    """One host's rows. `stream` gives the key of their shocks, and the number of the first row."""
    key, first = stream

    def draw(shard: tuple[int, int]) -> None:
        rows = slice(*shard)
        sampling.draw_rows(
            (ratings.offsets[shard[0] : shard[1] + 1], *ratings[1:]),
            occasions,
            other,
            (vectors[rows], weights[rows]),
            (means[rows], *prior),
            (gammas[rows], rates[rows]),
            draw_normals(vectors[rows], key, first + shard[0]),
            OVERSHOOT,
        )

    shards.run(draw, shards.split(ratings.offsets, ROW_WORK))
    return vectors, weights
