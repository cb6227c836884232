"""Gibbs steps. Their random numbers come in as arguments, so each kernel is a pure function of its shard."""

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.algebra import BATCH, add, add_gram, assign, clear, dot, foresee
from penchant_models.kernels.lanes import LANES, kernel, load, root, scratch, spread, store

GRADIENT, STRIDE, JOLT = range(3)  # the rows of a work table


@kernel
def look_up(bits: NDArray[np.uint16], quantiles: Floats, spreads: Floats) -> Floats:
    shocks = np.empty(bits.shape, np.float32)
    for row in range(len(bits)):
        for d in range(bits.shape[1]):
            shocks[row, d] = quantiles[bits[row, d]] * spreads[d]
    return shocks


@kernel
def draw_rows(
    ratings: tuple[Longs, Indices, Floats, Indices],
    occasions: tuple[Floats, Floats],
    other: tuple[Floats, Floats],
    own: tuple[Floats, Floats],
    prior: tuple[Floats, Floats, tuple[int, int]],
    noise: tuple[Floats, Floats],
    shocks: Floats,
    overshoot: float,
) -> None:
    """Draws each row's noise precision and then its vector, given the other side's.

    A rating's noise precision is its user's: an item's weight stays 1. With A and g the precision and the gradient
    of the row's log posterior, coordinate d moves by (1 + α) g_d / A_dd + ε √((1 − α²) / A_dd). This is Adler's
    over-relaxation: it keeps the posterior for any `overshoot` α below 1, and crosses it in fewer sweeps.
    """
    offsets, others, targets, contexts = ratings
    context_vectors, context_biases = occasions
    other_vectors, other_weights = other
    vectors, weights = own
    means, precision, free = prior
    gammas, rates = noise
    width = vectors.shape[1]
    space = scratch(width + BATCH + JOLT + 1, width)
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
                foresee(other_vectors, others, at)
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
            variance = spread(1) / (load(work, STRIDE, d) + penalty)
            store(work, GRADIENT, d, load(work, GRADIENT, d) - penalty * (load(vectors, row, d) - load(means, row, d)))
            store(work, STRIDE, d, variance * (1 + overshoot))
            store(work, JOLT, d, root(variance * ((1 - overshoot * overshoot) / weights[row])) * load(shocks, row, d))
        for d in range(*free):
            move = work[STRIDE, d] * work[GRADIENT, d] + work[JOLT, d]
            vectors[row, d] += move
            add(work, GRADIENT, matrix, d, -move)


@kernel
def draw_features(
    columns: tuple[Longs, Indices, Floats],
    groups: Indices,
    penalties: Floats,
    shocks: Floats,
    table: Floats,
    residuals: Floats,
) -> None:
    """Draws each feature's vector v in turn, in the regression row ≈ Σ x v whose `residuals` it keeps up to date.

    v = (Σ x (residual + x v)) / s + shock / √s, where s = Σ x² + the group's penalty. With no shocks this is a step of
    coordinate descent on ridge regression.
    """
    offsets, rows, values = columns
    change = np.empty((1, table.shape[1]), np.float32)
    for feature in range(len(table)):
        first, last = offsets[feature], offsets[feature + 1]
        for d in range(0, table.shape[1], LANES):
            sums, squares = spread(0), np.float32(0)
            for at in range(first, last):
                if d == 0:
                    foresee(residuals, rows, at)
                sums += load(residuals, rows[at], d) * values[at]
                squares += values[at] * values[at]
            old, stiffness = load(table, feature, d), load(penalties, groups[feature], d) + squares
            new = (sums + old * squares) / stiffness
            if len(shocks):
                new += load(shocks, feature, d) / root(stiffness)
            store(table, feature, d, new)
            store(change, 0, d, old - new)
        for at in range(first, last):
            add(residuals, rows[at], change, 0, values[at])


@kernel
def context_moments(
    ratings: tuple[Indices, Indices, Floats, Indices],
    values: Floats,
    users: tuple[Floats, Floats],
    items: Floats,
    occasions: tuple[Floats, Floats],
    own: Floats,
    matrix: Floats,
    gradient: Floats,
) -> None:
    """Adds up the precision and the gradient of one context feature's [bias, 0, factors], over the ratings with it.

    The score is linear in them: its slope is x [1, 0, p + q + c − x v], where the feature has the value x and the
    vector v = own[0], and c sums the vectors of the rating's context.
    """
    rating_users, rating_items, targets, contexts = ratings
    context_vectors, context_biases = occasions
    rows = np.empty((BATCH, own.shape[1]), np.float32)
    for start in range(0, len(targets), BATCH):
        size = min(BATCH, len(targets) - start)
        for j in range(size):
            at = start + j
            user, item, context = rating_users[at], rating_items[at], contexts[at]
            assign(rows, j, users[0], user, 1)
            add(rows, j, items, item, 1)
            score = dot(users[0], user, items, item) + dot(rows, j, context_vectors, context)
            add(rows, j, context_vectors, context, 1)
            add(rows, j, own, 0, -values[at])
            rows[j, 0], rows[j, 1] = 1, 0
            weight = np.sqrt(users[1][user])
            assign(rows, j, rows, j, weight * values[at])
            add(gradient, 0, rows, j, weight * (targets[at] - score - context_biases[context]))
        add_gram(matrix, rows, size, False)
