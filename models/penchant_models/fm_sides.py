"""The state of the factorization machine's sampler: the users, the items and the contexts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from penchant_models import shards
from penchant_models.data import Features, Floats, Indices, Longs
from penchant_models.features import Encoder
from penchant_models.fitted import FACTORS, USER_BIAS
from penchant_models.kernels import sampling
from penchant_models.kernels.lanes import aligned
from penchant_models.training import by_column, free_columns, initial_vectors, normalised

Key = tuple[int, ...]  # names a random stream

INITIAL_SPREAD = 0.1
OVERSHOOT = 0.5
HISTORY_POWER = 0.5
PRIOR_SHAPE, PRIOR_RATE = 1.0, 0.02  # of the Gamma priors on precisions
LEAST_NOISE = 0.01  # a variance that every rating adds, so that equal ratings cannot make a precision infinite


class Grouped(NamedTuple):
    """The ratings, grouped by one side's rows."""

    offsets: Longs
    others: Indices
    targets: Floats
    contexts: Indices  # empty if the model has no context features


def draw_precisions(table: Floats, groups: Indices, random: np.random.Generator) -> Floats:
    """For each group of rows and each coordinate, the precision of a zero-mean Gaussian that gave those values."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    squares = np.array([np.einsum("ij,ij->j", part, part) for part in np.split(table, starts[1:])])
    shapes = PRIOR_SHAPE + np.diff(starts, append=len(groups))[:, None] / 2
    return np.asarray(random.gamma(shapes, 1 / (PRIOR_RATE + squares / 2)), np.float32)


class Side:
    """The users or the items. Row r has a vector x_r ~ N(base + Σ_f x_rf v_f, Λ⁻¹) and a noise precision τ_r ~ Gamma.

    Its features f are its attributes and then the other side's rows that it shares a rating with.
    """

    def __init__(self, attributes: sparse.csr_array, groups: Indices, n_others: int, bias: int, rank: int, key: Key):
        random = np.random.default_rng(key)
        self.attributes, self.free = attributes, free_columns(bias, rank)
        self.groups = np.append(groups, np.full(n_others, groups.max(initial=-1) + 1)).astype(np.int32)
        self.vectors = initial_vectors(attributes.shape[0], bias, rank, INITIAL_SPREAD, random)
        self.base = initial_vectors(1, bias, rank, 0, random)[0]
        count, width = self.vectors.shape
        self.table, self.means = aligned(len(self.groups), width), aligned(count, width)
        self.precision = aligned(width, width)
        self.precision[self.free, self.free] = INITIAL_SPREAD**-2 / 4
        self.feature_precisions = np.full((self.groups[-1] + 1, width), 500, np.float32)
        self.weights = np.ones(count, np.float32)
        self.noise_shape, self.noise_rate = 10.0, 10.0

    def move_to(self, ratings: Grouped, history: sparse.csr_array) -> None:
        self.ratings, self.counts = ratings, np.diff(ratings.offsets)
        features = sparse.hstack((self.attributes, normalised(history, HISTORY_POWER)), "csr")
        self.columns = by_column(features)
        self.means[:] = features @ self.table + self.base
        self.shards = shards.split(ratings.offsets, row_work=20)

    def draw_rows(self, other: "Side", occasions: tuple[Floats, Floats], key: Key, noisy: bool) -> None:
        offsets, *columns = self.ratings

        def draw(shard: tuple[int, int]) -> None:
            rows, random = slice(*shard), np.random.default_rng((*key, shard[0]))
            halves = self.counts[rows] / 2 if noisy else np.empty(0)
            gammas = random.standard_gamma(self.noise_shape + halves).astype(np.float32)
            sampling.draw_rows(
                (offsets[shard[0] : shard[1] + 1], *columns),
                occasions,
                (other.vectors, other.weights),
                (self.vectors[rows], self.weights[rows]),
                (self.means[rows], self.precision, self.free),
                (gammas, (self.noise_rate + LEAST_NOISE * halves).astype(np.float32)),
                random.standard_normal(self.vectors[rows].shape, np.float32),
                OVERSHOOT,
            )

        shards.run(draw, self.shards)

    def draw_prior(self, key: Key) -> None:
        random, free = np.random.default_rng(key), self.free
        residuals = aligned(*self.vectors.shape)
        np.subtract(self.vectors, self.means, out=residuals)
        precisions, spreads = np.ones_like(self.base), np.zeros_like(self.base)
        precisions[free] = self.precision[free, free]
        spreads[free] = precisions[free] ** -0.5

        count = len(residuals)
        shrunk = count + 1 / precisions
        shift = (np.ones(count, np.float32) @ residuals - self.base / precisions) / shrunk * (spreads > 0)
        shift += spreads * random.standard_normal(len(shift), np.float32) / np.sqrt(shrunk)
        self.base += shift
        residuals -= shift

        shocks = random.standard_normal(self.table.shape, np.float32)
        shocks *= spreads
        penalties = self.feature_precisions / precisions
        sampling.draw_features(self.columns, self.groups, penalties, shocks, self.table, residuals)
        np.subtract(self.vectors, residuals, out=self.means)
        self.feature_precisions = draw_precisions(self.table, self.groups, random)
        self.precision[free, free] = draw_precisions(residuals, np.zeros(count, np.int32), random)[0, free]

    def fit_noise_prior(self) -> None:
        """The Gamma distribution that best explains the rows' noise precisions, by Minka's approximation."""
        weights = np.append(self.weights, (0.5, 2)).astype(np.float64)
        gap = np.log(weights.mean()) - np.log(weights).mean()
        self.noise_shape = float(np.clip((3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap), 1.5, 100))
        self.noise_rate = self.noise_shape / float(weights.mean())


class Contexts:
    """The context features. Each has a row [bias, 0, factors], drawn as one block from the ratings that have it."""

    def __init__(self, encoder: Encoder, table: Sequence[Features], rank: int, width: int) -> None:
        self.values = encoder.matrix(table)
        self.groups, self.free = np.zeros(len(encoder), np.int32), free_columns(USER_BIAS, rank)
        self.table, self.precisions = aligned(len(encoder), width), np.full(width, 100, np.float32)
        self.vectors, self.biases = aligned(len(table), width), np.zeros(len(table), np.float32)

    def move_to(self, users: Indices, ratings: Grouped) -> None:
        self.ratings = users, *ratings[1:]
        self.by_rating, self.by_context = by_column(self.values[ratings.contexts]), by_column(self.values)

    def draw(self, users: Side, items: Side, key: Key) -> None:
        random, free, width = np.random.default_rng(key), self.free, self.table.shape[1]
        for feature, row in enumerate(self.table):
            offsets, rows, values = self.by_rating
            entries = slice(*offsets[feature : feature + 2])
            matrix, gradient = np.zeros((width, width), np.float32), np.zeros((1, width), np.float32)
            sampling.context_moments(
                tuple(column[rows[entries]] for column in self.ratings),
                values[entries],
                (users.vectors, users.weights),
                (items.vectors, items.weights),
                (self.vectors, self.biases),
                row[None],
                matrix,
                gradient,
            )
            lower = np.linalg.cholesky(matrix[np.ix_(free, free)] + np.diag(self.precisions[free].astype(np.float64)))
            whitened = np.linalg.solve(lower, (gradient[0] - self.precisions * row)[free])
            change = np.zeros_like(row)
            change[free] = np.linalg.solve(lower.T, whitened + random.standard_normal(len(free)))
            self._move(feature, change)
        self.precisions = draw_precisions(self.table, self.groups, random)[0]

    def _move(self, feature: int, change: Floats) -> None:
        offsets, contexts, values = self.by_context
        entries = slice(*offsets[feature : feature + 2])
        contexts, values = contexts[entries], values[entries]
        others = self.vectors[contexts, FACTORS] - np.outer(values, self.table[feature, FACTORS])
        self.biases[contexts] += values * (change[USER_BIAS] + others @ change[FACTORS])
        self.vectors[contexts, FACTORS] += np.outer(values, change[FACTORS])
        self.table[feature] += change
