"""The context features of the factorization machine's sampler."""

from collections.abc import Sequence

import numpy as np

from penchant_models.data import Features, Floats, Indices
from penchant_models.features import Encoder
from penchant_models.fitted import FACTORS, USER_BIAS
from penchant_models.fm_sides import Grouped, Key, Side, draw_precision
from penchant_models.kernels import sampling
from penchant_models.kernels.lanes import aligned
from penchant_models.training import by_column, free_columns


class Contexts:
    """The context features. Each has a row [bias, 0, factors], drawn as one block from the ratings that have it."""

    def __init__(self, encoder: Encoder, table: Sequence[Features], rank: int, width: int) -> None:
        self.values = encoder.matrix(table)
        self.free = free_columns(USER_BIAS, rank)
        self.table, self.precisions = aligned(len(encoder), width), np.full(width, 100, np.float32)
        self.vectors, self.biases = aligned(len(table), width), np.zeros(len(table), np.float32)

    def move_to(self, users: Indices, ratings: Grouped) -> None:
        self.users, self.ratings = users, ratings
        self.by_rating, self.by_context = by_column(self.values[ratings.contexts]), by_column(self.values)

    def draw(self, users: Side, items: Side, key: Key) -> None:
        random, free, width = np.random.default_rng(key), self.free, self.table.shape[1]
        for feature, row in enumerate(self.table):
            offsets, rows, values = self.by_rating
            entries = slice(*offsets[feature : feature + 2])
            at = rows[entries]
            matrix, gradient = np.zeros((width, width), np.float32), np.zeros((1, width), np.float32)
            sampling.context_moments(
                (self.users[at], self.ratings.others[at], self.ratings.targets[at], self.ratings.contexts[at]),
                values[entries],
                (users.vectors, users.weights),
                items.vectors,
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
        self.precisions = draw_precision(self.table, random)

    def _move(self, feature: int, change: Floats) -> None:
        offsets, contexts, values = self.by_context
        entries = slice(*offsets[feature : feature + 2])
        contexts, values = contexts[entries], values[entries]
        others = self.vectors[contexts, FACTORS] - np.outer(values, self.table[feature, FACTORS])
        self.biases[contexts] += values * (change[USER_BIAS] + others @ change[FACTORS])
        self.vectors[contexts, FACTORS] += np.outer(values, change[FACTORS])
        self.table[feature] += change
