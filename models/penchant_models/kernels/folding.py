"""Solves users' vectors from their ratings, and scores items with them."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.algebra import BATCH, add, add_gram, assign, clear, dot, invert, logistic, respond
from penchant_models.kernels.lanes import LANES, kernel, load, spread, step, store, total

PRIOR, PRECISION, VARIANCE, PENALTY, GRADIENT, PULL, DRIFT, CHANGE = range(8)  # the rows of a user's work table
TARGET, SCORE, SLOPE = range(3)  # the rows of a batch's table


class Knobs(NamedTuple):
    """The fold-in's numbers. `FoldIn` and `Response` describe them."""

    mean: float
    deviation: float
    floor: float
    span: float
    steepness: float  # zero if the response is linear
    history_power: float
    noise: float
    noise_weight: float
    adaptation: float
    novice: float
    doubt: float
    recency: float
    drift: float
    fade: float
    carry: float


@step
def _place(target: Floats, row: int, vectors: Floats, added: Floats, item: int) -> None:
    """target[row] = the vector of a trained, added or unknown item."""
    if 0 <= item < len(vectors):
        assign(target, row, vectors, item, 1)
    else:
        assign(target, row, added, item - len(vectors) if item >= 0 else len(added) - 1, 1)


@step
def _newton_step(matrix: Floats, work: Floats, users: Floats, user: int, noise: float) -> tuple[float, float]:
    """Moves the user by (G + P)⁻¹ (g − P (x − m)), where `matrix` holds G and is left holding the inverse.

    P is the prior precision times the noise, plus the variances of the rated items' vectors. Returns how much the step
    takes off the squared errors, and the degrees of freedom that it uses.
    """
    width = len(matrix)
    for d in range(0, width, LANES):
        penalty = load(work, PRECISION, d) * noise + load(work, VARIANCE, d)
        store(work, PENALTY, d, penalty)
        store(work, PULL, d, load(work, GRADIENT, d) - penalty * (load(users, user, d) - load(work, PRIOR, d)))
    for d in range(width):
        matrix[d, d] += work[PENALTY, d]
    invert(matrix)
    explained = fitted = 0.0
    for d in range(width):
        change = work[CHANGE, d] = dot(matrix, d, work, PULL)
        explained += change * (2 * work[GRADIENT, d] - work[PULL, d] + change * work[PENALTY, d])
        fitted += 1 - matrix[d, d] * work[PENALTY, d]
    add(users, user, work, CHANGE, 1)
    return explained, fitted


@kernel
def fold_in(
    history: tuple[Longs, Indices, Floats, Longs, Indices],
    occasions: Floats,
    tables: tuple[Floats, Floats, Floats, Floats, Floats],
    knobs: Knobs,
    users: Floats,
    noises: Floats,
    known: Indices,
    covariances: Floats,
) -> None:
    """Moves each row of `users` from its prior mean to its posterior mean, by Gauss-Newton steps.

    Also gives each user's noise variance, count of trained items and, if there is room for it, covariance.
    The ratings' errors are white noise plus a drifting bias. A Kalman filter, run over the rows and the residuals
    alike, makes them independent, and its last state is the drift that the next rating will share.
    """
    offsets, items, values, times, contexts = history
    vectors, added, variances, implicit, spreads = tables
    width = vectors.shape[1]
    space = np.empty((width + BATCH + CHANGE + 1, width), np.float32)
    matrix, rows, work = space[:width], space[width : width + BATCH], space[width + BATCH :]
    batch = np.zeros((SLOPE + 1, BATCH), np.float32)
    passes = 3 if knobs.steepness else 2 if knobs.adaptation else 1

    for user in range(len(users)):
        first, last = offsets[user], offsets[user + 1]
        clear(work, PRIOR)
        clear(work, VARIANCE)
        trained = moments = 0
        for at in range(first, last):
            moments += at > first and times[at] != times[at - 1]
            if 0 <= items[at] < len(vectors):
                trained += 1
                add(work, VARIANCE, variances, items[at], knobs.doubt)
                if len(implicit):
                    add(work, PRIOR, implicit, items[at], 1)
        add(users, user, work, PRIOR, max(trained, 1) ** -knobs.history_power)
        assign(work, PRIOR, users, user, 1)
        for d in range(0, width, LANES):
            variance = load(spreads, 0, d) + load(spreads, 1, d) * (knobs.novice / (knobs.novice + max(trained, 1)))
            store(work, PRECISION, d, spread(1) / variance)
        noise, own_noise, drift = knobs.noise, knobs.noise, 0.0

        for _ in range(passes):
            for d in range(width):
                clear(matrix, d)
            clear(work, GRADIENT)
            clear(work, DRIFT)
            drift, drift_variance, squares, count, age = 0.0, knobs.drift, 0.0, 0.0, moments
            for start in range(first, last, BATCH):
                size = min(BATCH, last - start)
                for j in range(size):
                    _place(rows, j, vectors, added, items[start + j])
                    shift = 0.0
                    if contexts[start + j] and len(occasions):
                        shift = dot(rows, j, occasions, contexts[start + j])
                        add(rows, j, occasions, contexts[start + j], 1)
                        rows[j, 0] = 1
                    batch[TARGET, j] = (values[start + j] - knobs.mean) / knobs.deviation
                    batch[SCORE, j] = dot(rows, j, users, user) + shift
                    batch[SLOPE, j] = 1
                if knobs.steepness:
                    for j in range(0, size, LANES):
                        response, slope = respond(load(batch, SCORE, j), knobs.floor, knobs.span, knobs.steepness)
                        store(batch, SCORE, j, response)
                        store(batch, SLOPE, j, slope)
                for j in range(size):
                    at, kept = start + j, 1.0
                    if at > first and times[at] != times[at - 1]:
                        age -= 1
                        kept = 1 - knobs.fade
                        drift_variance = knobs.drift + kept * kept * (drift_variance - knobs.drift)
                    gain = drift_variance / (drift_variance + 1)
                    weight = (1 - gain) / (1 + knobs.recency * age)
                    root = np.sqrt(weight)
                    surprise = batch[TARGET, j] - batch[SCORE, j] - kept * drift
                    for d in range(0, width, LANES):
                        expected = load(work, DRIFT, d) * kept
                        news = load(rows, j, d) * batch[SLOPE, j] - expected
                        store(work, DRIFT, d, expected + news * gain)
                        store(work, GRADIENT, d, load(work, GRADIENT, d) + news * (weight * surprise))
                        store(rows, j, d, news * root)
                    drift, drift_variance = kept * drift + gain * surprise, gain
                    squares += weight * surprise * surprise
                    count += 1 / (1 + knobs.recency * age)
                add_gram(matrix, rows, size)

            noise = knobs.noise + knobs.adaptation * (own_noise - knobs.noise)
            explained, fitted = _newton_step(matrix, work, users, user, noise)
            freedom = knobs.noise_weight + max(count - fitted, 0)
            own_noise = (knobs.noise_weight * knobs.noise + max(squares - explained, 0)) / freedom

        users[user, 0] += knobs.carry * (drift - dot(work, DRIFT, work, CHANGE))
        noises[user], known[user] = own_noise, trained
        if len(covariances):
            for d in range(width):
                assign(covariances, user * width + d, matrix, d, noise)


@kernel
def score(vectors: Floats, added: Floats, items: Indices, user: Floats, offset: float, scores: Floats) -> None:
    """scores[j] = offset + user[0] · the vector of items[j]"""
    row = np.empty((1, vectors.shape[1]), np.float32)
    for j in range(len(items)):
        _place(row, 0, vectors, added, items[j])
        scores[j] = offset + dot(row, 0, user, 0)


@kernel
def score_variances(covariances: Floats, users: Indices, rows: Floats, variances: Floats) -> None:
    """variances[j] = rows[j]ᵀ Σ rows[j], where Σ is the covariance of users[j]."""
    width = rows.shape[1]
    for j in range(len(rows)):
        variance = 0.0
        for d in range(width):
            variance += rows[j, d] * dot(covariances, users[j] * width + d, rows, j)
        variances[j] = variance


@kernel
def climb(scores: Floats, steps: Floats, softness: float, low: float, high: float, ratings: Floats) -> None:
    """ratings[j] = low + (high − low) × the mean of σ((scores[j] − θ) / softness) over the 16 steps θ."""
    for j in range(len(scores)):
        share = total(logistic((spread(scores[j]) - load(steps, 0, 0)) * (1 / softness))) / LANES
        ratings[j] = low + (high - low) * share
