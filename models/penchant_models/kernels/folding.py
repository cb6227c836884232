"""Fold-in: solves users' vectors from their ratings, with the items' vectors held fixed."""

from collections import namedtuple
from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.algebra import BATCH, add, add_gram, assign, clear, copy_item, dot, invert, respond
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.simd import LANES, aligned_empty, broadcast, load, prefetch, store

AROUND_MEAN, OF_MEAN, LIFT, STRETCH = range(4)  # the rows of the user table
PRIOR, PRECISION, VARIANCE, PENALTY, GRADIENT, PULL, DRIFT, CHANGE = range(8)  # the rows of the work table
TARGET, SCORE, SLOPE = range(3)  # the rows of a batch's table

# The columns of a user's summary. The first `HABITS` describe how they use the scale, each within about ±1.
CONSTANT, BREVITY, GENEROSITY, TOP_SHARE, BOTTOM_SHARE, LATELY, TREND, ERRATIC, NOISE, KNOWN = range(10)
HABITS = NOISE
FAST_FADE, SLOW_FADE, LEAST_STRETCH = 0.3, 0.02, 0.3  # two spans for recent means; a floor that keeps the items' order


# The floats of `Response` and `FoldIn` that the fold-in reads. Those classes describe them.
Constants = namedtuple(
    "Constants",
    "low high mean deviation floor span steepness"
    " history_power shortest longest noise noise_weight adaptation novice doubt recency drift fade carry",
)


class RatingArrays(NamedTuple):
    """The columns of a `Ratings`."""

    offsets: Longs
    items: Indices
    values: Floats
    times: Longs
    contexts: Indices


class ModelArrays(NamedTuple):
    """The arrays of a `RatingModel`."""

    vectors: Floats
    added: Floats
    variances: Floats
    implicit: Floats
    user_table: Floats


@inline
def _set_prior(items: Indices, model: ModelArrays, constants: Constants, work: Floats, users: Floats, user: int) -> int:
    """Adds the rated items' implicit vectors to the user, which gives the prior mean. Returns how many are trained."""
    vectors, _, variances, implicit, user_table = model
    clear(work, PRIOR)
    clear(work, VARIANCE)
    trained = 0
    for item in items:
        if 0 <= item < len(vectors):
            for d in range(0, vectors.shape[1], LANES):
                prefetch(vectors, item * vectors.shape[1] + d)  # for `_gather`
            trained += 1
            add(work, VARIANCE, variances, item, constants.doubt)
            if len(implicit):
                add(work, PRIOR, implicit, item, 1)
    length = min(max(trained, constants.shortest), constants.longest)
    add(users, user, work, PRIOR, length ** (1 - constants.history_power) / max(trained, length))
    assign(work, PRIOR, users, user, 1)
    untold = constants.novice / (constants.novice + max(trained, 1))
    for d in range(0, work.shape[1], LANES):
        store(
            work,
            PRECISION,
            d,
            broadcast(1) / (load(user_table, AROUND_MEAN, d) + load(user_table, OF_MEAN, d) * untold),
        )
    return trained


@inline
def _summarise(values: Floats, times: Longs, constants: Constants, summaries: Floats, user: int) -> int:
    """Fills in the habits that need no model. Returns the age of the oldest rating, counted in distinct times."""
    age = top = bottom = 0
    total = fast = fast_count = slow = slow_count = 0.0
    for at in range(len(values)):
        if at and times[at] != times[at - 1]:
            age += 1
            fast, fast_count = fast * (1 - FAST_FADE), fast_count * (1 - FAST_FADE)
            slow, slow_count = slow * (1 - SLOW_FADE), slow_count * (1 - SLOW_FADE)
        value = (min(max(values[at], constants.low), constants.high) - constants.mean) / constants.deviation
        total, fast, slow = total + value, fast + value, slow + value
        fast_count, slow_count = fast_count + 1, slow_count + 1
        top += values[at] >= constants.high
        bottom += values[at] <= constants.low
    summaries[user, CONSTANT] = 1
    share = 1 / (len(values) + 1)
    summaries[user, BREVITY], summaries[user, GENEROSITY] = np.sqrt(share), total * share
    summaries[user, TOP_SHARE], summaries[user, BOTTOM_SHARE] = top * share, bottom * share
    summaries[user, LATELY] = fast / (fast_count + 1) - total * share
    summaries[user, TREND] = slow / (slow_count + 1) - total * share
    return age


@inline
def _gather(
    ratings: RatingArrays,
    start: int,
    size: int,
    context_rows: Floats,
    model: ModelArrays,
    constants: Constants,
    user: Floats,
    rows: Floats,
    batch: Floats,
) -> None:
    """For a batch of ratings: each item's vector in context, the target, the response to `user[0]` and its slope."""
    _, items, values, _, contexts = ratings
    for j in range(size):
        copy_item(rows, j, model.vectors, model.added, items[start + j])
        shift = 0.0
        if len(context_rows) and contexts[start + j]:
            shift = dot(rows, j, context_rows, contexts[start + j])
            add(rows, j, context_rows, contexts[start + j], 1)
            rows[j, 0] = 1
        batch[TARGET, j] = (values[start + j] - constants.mean) / constants.deviation
        batch[SCORE, j], batch[SLOPE, j] = dot(rows, j, user, 0) + shift, 1
    if constants.steepness:
        for j in range(0, size, LANES):
            response, slope = respond(load(batch, SCORE, j), constants.floor, constants.span, constants.steepness)
            store(batch, SCORE, j, response)
            store(batch, SLOPE, j, slope)


@inline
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
    ratings: RatingArrays,
    context_rows: Floats,
    model: ModelArrays,
    constants: Constants,
    users: Floats,
    summaries: Floats,
    covariances: Floats,
) -> None:
    """Moves each row of `users` from what its features say to its posterior mean, by Gauss-Newton steps.

    Also fills in each user's summary and, if there is room for it, covariance.
    The ratings' errors are white noise plus a drifting bias. A Kalman filter, run over the rows and the residuals
    alike, makes them independent, and its last state is the drift that the next rating will share.
    """
    offsets, items, values, times, _ = ratings
    width, user_table = users.shape[1], model.user_table
    space = aligned_empty(width + BATCH + CHANGE + 1, width)
    matrix, rows, work = space[:width], space[width : width + BATCH], space[width + BATCH :]
    batch = np.zeros((SLOPE + 1, BATCH), np.float32)

    for user in range(len(users)):
        first, last = offsets[user], offsets[user + 1]
        summaries[user, KNOWN] = _set_prior(items[first:last], model, constants, work, users, user)
        oldest = _summarise(values[first:last], times[first:last], constants, summaries, user)
        noise, own_noise, drift = constants.noise, constants.noise, 0.0

        for _turn in range(3 if constants.steepness else 2 if constants.adaptation else 1):
            for d in range(width):
                clear(matrix, d)
            clear(work, GRADIENT)
            clear(work, DRIFT)
            drift, drift_variance, squares, count, age = 0.0, constants.drift, 0.0, 0.0, oldest
            for start in range(first, last, BATCH):
                size = min(BATCH, last - start)
                _gather(ratings, start, size, context_rows, model, constants, users[user:], rows, batch)
                for j in range(size):
                    kept = 1.0
                    if start + j > first and times[start + j] != times[start + j - 1]:
                        age, kept = age - 1, 1 - constants.fade
                        drift_variance = constants.drift + kept * kept * (drift_variance - constants.drift)
                    gain, freshness = drift_variance / (drift_variance + 1), 1 / (1 + constants.recency * age)
                    weight, surprise = (1 - gain) * freshness, batch[TARGET, j] - batch[SCORE, j] - kept * drift
                    for d in range(0, width, LANES):
                        expected = load(work, DRIFT, d) * kept
                        news = load(rows, j, d) * batch[SLOPE, j] - expected
                        store(work, DRIFT, d, expected + news * gain)
                        store(work, GRADIENT, d, load(work, GRADIENT, d) + news * (weight * surprise))
                        store(rows, j, d, news * np.sqrt(weight))
                    drift, drift_variance = kept * drift + gain * surprise, gain
                    squares, count = squares + weight * surprise * surprise, count + freshness
                add_gram(matrix, rows, size, False)

            noise = constants.noise + constants.adaptation * (own_noise - constants.noise)
            explained, fitted = _newton_step(matrix, work, users, user, noise)
            freedom = constants.noise_weight + max(count - fitted, 0)
            own_noise = (constants.noise_weight * constants.noise + max(squares - explained, 0)) / freedom

        users[user, 0] += constants.carry * (drift - dot(work, DRIFT, work, CHANGE))
        summaries[user, NOISE], summaries[user, ERRATIC] = (
            own_noise,
            1 - 2 * constants.noise / (own_noise + constants.noise),
        )
        if last > first:
            assign(users, user, users, user, max(1 + dot(summaries, user, user_table, STRETCH), LEAST_STRETCH))
            users[user, 0] += dot(summaries, user, user_table, LIFT)
        if len(covariances):
            for d in range(width):
                assign(covariances, user * width + d, matrix, d, noise)
