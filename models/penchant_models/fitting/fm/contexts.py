"""The context features of the factorization machine's sampler."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from scipy.sparse import csr_array

from penchant_models.data import Csr, Features, Floats
from penchant_models.data.arrays import row_numbers
from penchant_models.data.features import Encoder
from penchant_models.fitting.base import free_columns
from penchant_models.fitting.fm.side import Side, draw_pooled_precision
from penchant_models.fitting.fm.side_part import SidePart
from penchant_models.fitting.gaussian import Seed
from penchant_models.kernels import gibbs
from penchant_models.kernels.gibbs import ContextState, FeatureRatings, SideState
from penchant_models.kernels.simd import aligned
from penchant_models.parallel import Handle
from penchant_models.parallel.csr import gathered
from penchant_models.rating.model import FACTORS, USER_BIAS


class Contexts:
    """The context features. Each has a row [bias, 0, factors], drawn as one block from the ratings that have it."""

    def __init__(self, encoder: Encoder, table: Sequence[Features], rank: int, width: int) -> None:
        self.values = encoder.matrix(table)
        self.free = free_columns(USER_BIAS, rank)
        self.table, self.precisions = aligned(len(encoder), width), np.full(width, 100, np.float32)
        size = len(table) if len(encoder) else 0
        self.context_rows = ContextState(aligned(size, width), np.zeros(size, np.float32))

    def move_to(self, users: Side) -> None:
        self.parts = users.rows.persist(_ContextPart, self.values)

    def draw(self, items: Side, key: Seed) -> None:
        random, free = np.random.default_rng(key), self.free
        self.parts.compute(_ContextPart.begin, list(items.rows), self.context_rows)
        move = None
        for feature, row in enumerate(self.table):
            moments = self.parts.compute(_ContextPart.moments, move, feature, row)
            matrix, gradient = (np.sum(terms, axis=0) for terms in zip(*moments, strict=True))
            lower = np.linalg.cholesky(matrix[np.ix_(free, free)] + np.diag(self.precisions[free].astype(np.float64)))
            whitened = np.linalg.solve(lower, (gradient[0] - self.precisions * row)[free])
            change = np.zeros_like(row)
            change[free] = np.linalg.solve(lower.T, whitened + random.standard_normal(len(free)))
            move = feature, row.copy(), change
            row += change
        self.context_rows = self.parts[0].compute(_ContextPart.moved, move)
        self.precisions = draw_pooled_precision(self.table, self.precisions, items.rank, random)


Move = tuple[int, Floats, Floats] | None  # a feature, its row, and what is added to that


class _ContextPart:
    """One executor's ratings by context feature. It applies each feature's move to its own `ContextState`."""

    def __init__(self, users: SidePart, values: csr_array) -> None:
        self.users = SideState(users.vectors, users.weights)
        self.ratings, self.owners = users.ratings, row_numbers(users.ratings.offsets)
        self.by_rating, self.by_context = Csr.of(values[self.ratings.contexts].T), Csr.of(values.T)

    def begin(self, items: list[Handle[SidePart]], context_rows: ContextState) -> None:
        self.items, self.context_rows = gathered(items, attrgetter("vectors")), context_rows

    def moments(self, move: Move, feature: int, row: Floats) -> tuple[Floats, Floats]:
        """The feature's precision and gradient, after the last feature's `move`."""
        offsets, rows, values = self.by_rating
        entries = slice(*offsets[feature : feature + 2])
        at, (_, others, targets, contexts) = rows[entries], self.ratings
        ratings = FeatureRatings(self.owners[at], others[at], targets[at], contexts[at], values[entries])
        return gibbs.context_moments(ratings, self.users, self.items, self.moved(move), row[None])

    def moved(self, move: Move) -> ContextState:
        if move:
            (feature, row, change), (vectors, biases) = move, self.context_rows
            offsets, contexts, values = self.by_context
            entries = slice(*offsets[feature : feature + 2])
            contexts, values = contexts[entries], values[entries]
            others = vectors[contexts, FACTORS] - np.outer(values, row[FACTORS])
            biases[contexts] += values * (change[USER_BIAS] + others @ change[FACTORS])
            vectors[contexts, FACTORS] += np.outer(values, change[FACTORS])
        return self.context_rows
