"""Gibbs steps. Their random numbers come in as arguments, so each kernel is a pure function of its shard."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Csr, Floats, Indices, Longs
from penchant_models.kernels.algebra import BATCH, add, add_gram, assign, clear, dot, prefetch_ahead
from penchant_models.kernels.jit import kernel
from penchant_models.kernels.simd import LANES, aligned_empty, broadcast, load, root, store

GRADIENT, STRIDE, NOISE = range(3)  # the rows of a work table


class CsrRatings(NamedTuple):
    """The ratings of a span of one side's rows."""

    offsets: Longs
    others: Indices
    targets: Floats
    contexts: Indices  # empty if the model has no context features


class SideState(NamedTuple):
    """The sampler's current values for some users or items."""

    vectors: Floats
    weights: Floats  # the noise precisions; an item's stays 1


class ContextState(NamedTuple):
    """For each distinct context, the sums over its features."""

    vectors: Floats
    biases: Floats


class RowPrior(NamedTuple):
    means: Floats  # for each row
    precision: Floats  # one row, which they share
    free: tuple[int, int]  # the range of coordinates that are drawn


class RowDraws(NamedTuple):
    """The random numbers of one step. Without `gammas`, the noise precisions stay as they are."""

    gaussians: Floats
    gammas: Floats
    rates: Floats  # of the noise precisions' Gamma priors
    relaxation: float


class FeatureRatings(NamedTuple):
    """The ratings whose context has one feature."""

    users: Indices
    items: Indices
    targets: Floats
    contexts: Indices
    values: Floats  # of the feature


@kernel
def look_up(bits: NDArray[np.uint16], quantiles: Floats, spreads: Floats) -> Floats:
    gaussians = np.empty(bits.shape, np.float32)
    for row in range(len(bits)):
        for d in range(bits.shape[1]):
            gaussians[row, d] = quantiles[bits[row, d]] * spreads[d]
    return gaussians


@kernel
def draw_rows(
    ratings: CsrRatings, context_rows: ContextState, other: SideState, own: SideState, prior: RowPrior, draws: RowDraws
) -> None:
    """Draws each row's noise precision and then its vector, given the other side's.

    A rating's noise precision is its user's: an item's weight stays 1. With A and g the precision and the gradient
    of the row's log posterior, coordinate d moves by (1 + α) g_d / A_dd + ε √((1 − α²) / A_dd). This is Adler's
    over-relaxation: it keeps the posterior for any `relaxation` α below 1, and crosses it in fewer sweeps.
    """
    offsets, others, targets, contexts = ratings
    context_vectors, context_biases = context_rows
    other_vectors, other_weights = other
    vectors, weights = own
    means, precision, free = prior
    gaussians, gammas, rates, relaxation = draws
    width = vectors.shape[1]
    space = aligned_empty(width + BATCH + NOISE + 1, width)
    matrix, rows, work = space[:width], space[width : width + BATCH], space[width + BATCH :]
    residuals = np.empty(BATCH, np.float32)

    for row in range(len(vectors)):
        for d in range(width):
            clear(matrix, d)
        clear(work, GRADIENT)
        squares = np.float32(0)
        for start in range(offsets[row], offsets[row + 1], BATCH):
            size = min(BATCH, offsets[row + 1] - start)
            for j in range(size):
                at = start + j
                prefetch_ahead(other_vectors, others, at)
                weight, target = np.sqrt(other_weights[others[at]]), targets[at]
                assign(rows, j, other_vectors, others[at], weight)
                if len(contexts):
                    target -= context_biases[contexts[at]]
                    target -= dot(other_vectors, others[at], context_vectors, contexts[at])
                    add(rows, j, context_vectors, contexts[at], weight)
                residuals[j] = weight * target - dot(rows, j, vectors, row)
                squares += residuals[j] * residuals[j]
            for d in range(0, width, LANES):
                gradient = load(work, GRADIENT, d)
                for j in range(size):
                    gradient += load(rows, j, d) * residuals[j]
                store(work, GRADIENT, d, gradient)
            add_gram(matrix, rows, size, True)  # a coordinate's move only has to reach the later ones

        if len(gammas):
            weights[row] = gammas[row] / (rates[row] + squares / 2)
        for d in range(width):
            work[STRIDE, d] = matrix[d, d]
        for d in range(0, width, LANES):
            penalty = load(precision, 0, d) * (1 / weights[row])
            variance = broadcast(1) / (load(work, STRIDE, d) + penalty)
            store(work, GRADIENT, d, load(work, GRADIENT, d) - penalty * (load(vectors, row, d) - load(means, row, d)))
            store(work, STRIDE, d, variance * (1 + relaxation))
            store(
                work,
                NOISE,
                d,
                root(variance * ((1 - relaxation * relaxation) / weights[row])) * load(gaussians, row, d),
            )
        for d in range(*free):
            move = work[STRIDE, d] * work[GRADIENT, d] + work[NOISE, d]
            vectors[row, d] += move
            add(work, GRADIENT, matrix, d, -move)


@kernel
def draw_features(
    columns: Csr, groups: Indices, penalties: Floats, gaussians: Floats, table: Floats, residuals: Floats
) -> None:
    """Draws each feature's vector v in turn, in the regression row ≈ Σ x v whose `residuals` it keeps up to date.

    v = (Σ x (residual + x v)) / s + ε / √s, where s = Σ x² + the group's penalty. With no Gaussian ε this is a step
    of coordinate descent on ridge regression.
    """
    offsets, rows, values = columns
    change = np.empty((1, table.shape[1]), np.float32)
    for feature in range(len(table)):
        first, last = offsets[feature], offsets[feature + 1]
        for d in range(0, table.shape[1], LANES):
            sums, squares = broadcast(0), np.float32(0)
            for at in range(first, last):
                if d == 0:
                    prefetch_ahead(residuals, rows, at)
                sums += load(residuals, rows[at], d) * values[at]
                squares += values[at] * values[at]
            old, stiffness = load(table, feature, d), load(penalties, groups[feature], d) + squares
            new = (sums + old * squares) / stiffness
            if len(gaussians):
                new += load(gaussians, feature, d) / root(stiffness)
            store(table, feature, d, new)
            store(change, 0, d, old - new)
        for at in range(first, last):
            add(residuals, rows[at], change, 0, values[at])


@kernel
def context_moments(
    ratings: FeatureRatings, users: SideState, items: Floats, context_rows: ContextState, own: Floats
) -> tuple[Floats, Floats]:
    """Adds up the precision and the gradient of one context feature's [bias, 0, factors], over the ratings with it.

    The score is linear in them: its slope is x [1, 0, p + q + c − x v], where the feature has the value x and the
    vector v = own[0], and c sums the vectors of the rating's context.
    """
    rating_users, rating_items, targets, contexts, values = ratings
    (context_vectors, context_biases), width = context_rows, own.shape[1]
    rows = np.empty((BATCH, width), np.float32)
    matrix, gradient = np.zeros((width, width), np.float32), np.zeros((1, width), np.float32)
    for start in range(0, len(targets), BATCH):
        size = min(BATCH, len(targets) - start)
        for j in range(size):
            at = start + j
            user, item, context = rating_users[at], rating_items[at], contexts[at]
            assign(rows, j, users.vectors, user, 1)
            add(rows, j, items, item, 1)
            score = dot(users.vectors, user, items, item) + dot(rows, j, context_vectors, context)
            add(rows, j, context_vectors, context, 1)
            add(rows, j, own, 0, -values[at])
            rows[j, 0], rows[j, 1] = 1, 0
            weight = np.sqrt(users.weights[user])
            assign(rows, j, rows, j, weight * values[at])
            add(gradient, 0, rows, j, weight * (targets[at] - score - context_biases[context]))
        add_gram(matrix, rows, size, False)
    return matrix, gradient
