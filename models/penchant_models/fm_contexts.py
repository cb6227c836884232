"""The context features of the factorization machine's sampler."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from scipy.sparse import csr_array

from penchant_models.data import Features, Floats
from penchant_models.features import Encoder
from penchant_models.fitted import FACTORS, USER_BIAS
from penchant_models.fm_rows import Rows
from penchant_models.fm_sides import Side, draw_precision
from penchant_models.groups import gathered
from penchant_models.hosts import Kept
from penchant_models.implicit import column_squares
from penchant_models.kernels import sampling
from penchant_models.kernels.lanes import aligned
from penchant_models.shocks import Key
from penchant_models.training import by_column, free_columns


class Contexts:
    """The context features. Each has a row [bias, 0, factors], drawn as one block from the ratings that have it."""

    def __init__(self, encoder: Encoder, table: Sequence[Features], rank: int, width: int) -> None:
        self.values = encoder.matrix(table)
        self.free = free_columns(USER_BIAS, rank)
        self.table, self.precisions = aligned(len(encoder), width), np.full(width, 100, np.float32)
        size = len(table) if len(encoder) else 0
        self.occasions = aligned(size, width), np.zeros(size, np.float32)  # each context's factors and bias

    def move_to(self, users: Side) -> None:
        self.parts = users.rows.derive(_Situations, self.values)

    def draw(self, items: Side, key: Key) -> None:
        random, free = np.random.default_rng(key), self.free
        self.parts.ask(_Situations.begin, list(items.rows), self.occasions)
        move = None
        for feature, row in enumerate(self.table):
            moments = self.parts.ask(_Situations.moments, move, feature, row)
            matrix, gradient = (np.sum(terms, axis=0) for terms in zip(*moments, strict=True))
            lower = np.linalg.cholesky(matrix[np.ix_(free, free)] + np.diag(self.precisions[free].astype(np.float64)))
            whitened = np.linalg.solve(lower, (gradient[0] - self.precisions * row)[free])
            change = np.zeros_like(row)
            change[free] = np.linalg.solve(lower.T, whitened + random.standard_normal(len(free)))
            move = feature, row.copy(), change
            row += change
        self.occasions = self.parts[0].ask(_Situations.moved, move)
        self.precisions = draw_precision(len(self.table), column_squares(self.table), random)


Move = tuple[int, Floats, Floats] | None  # a feature, its row, and what is added to that


class _Situations:
    """One host's ratings by context feature. It follows the moves of a draw in its own copy of the occasions."""

    def __init__(self, users: Rows, values: csr_array) -> None:
        self.users, self.ratings, self.owners = (users.vectors, users.weights), users.ratings, users.ratings.rows()
        self.by_rating, self.by_context = by_column(values[self.ratings.contexts]), by_column(values)

    def begin(self, items: list[Kept[Rows]], occasions: tuple[Floats, Floats]) -> None:
        self.items, self.occasions = gathered(items, attrgetter("vectors")), occasions

    def moments(self, move: Move, feature: int, row: Floats) -> tuple[Floats, Floats]:
        """The feature's precision and gradient, after the last feature's `move`."""
        offsets, rows, values = self.by_rating
        entries = slice(*offsets[feature : feature + 2])
        at, (_, others, targets, contexts) = rows[entries], self.ratings
        matrix, gradient = np.zeros((len(row), len(row)), np.float32), np.zeros((1, len(row)), np.float32)
        ratings, occasions = (self.owners[at], others[at], targets[at], contexts[at]), self.moved(move)
        sampling.context_moments(
            ratings, values[entries], self.users, self.items, occasions, row[None], matrix, gradient
        )
        return matrix, gradient

    def moved(self, move: Move) -> tuple[Floats, Floats]:
        if move:
            (feature, row, change), (vectors, biases) = move, self.occasions
            offsets, contexts, values = self.by_context
            entries = slice(*offsets[feature : feature + 2])
            contexts, values = contexts[entries], values[entries]
            others = vectors[contexts, FACTORS] - np.outer(values, row[FACTORS])
            biases[contexts] += values * (change[USER_BIAS] + others @ change[FACTORS])
            vectors[contexts, FACTORS] += np.outer(values, change[FACTORS])
        return self.occasions
