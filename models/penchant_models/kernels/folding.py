"""Solves users' vectors from their ratings."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.algebra import BATCH, add, add_gram, assign, clear, dot, invert, place, respond
from penchant_models.kernels.lanes import LANES, kernel, load, prefetch, scratch, spread, step, store

History = tuple[Longs, Indices, Floats, Longs, Indices]  # offsets, items, values, times, contexts
Tables = tuple[Floats, Floats, Floats, Floats, Floats]  # vectors, added, variances, implicit, and the user table

AROUND_MEAN, OF_MEAN, LIFT, STRETCH = range(4)  # the rows of the user table
PRIOR, PRECISION, VARIANCE, PENALTY, GRADIENT, PULL, DRIFT, CHANGE = range(8)  # the rows of the work table
TARGET, SCORE, SLOPE = range(3)  # the rows of a batch's table

# The columns of a user's summary. The first `HABITS` describe how they use the scale, each within about ±1.
CONSTANT, BREVITY, GENEROSITY, TOP_SHARE, BOTTOM_SHARE, LATELY, TREND, ERRATIC, NOISE, KNOWN = range(10)
HABITS = NOISE
FAST_FADE, SLOW_FADE, LEAST_STRETCH = 0.3, 0.02, 0.3


class Knobs(NamedTuple):
    """The fold-in's numbers. `FoldIn` and `Response` describe them."""

    low: float
    high: float
    mean: float
    deviation: float
    floor: float
    span: float
    steepness: float
    history_power: float
    shortest: float
    longest: float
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
def _set_prior(items: Indices, tables: Tables, knobs: Knobs, work: Floats, users: Floats, user: int) -> int:
    """Adds the rated items' implicit vectors to the user, which gives the prior mean. Returns how many are trained."""
    vectors, _, variances, implicit, user_table = tables
    clear(work, PRIOR)
    clear(work, VARIANCE)
    trained = 0
    for item in items:
        if 0 <= item < len(vectors):
            for d in range(0, vectors.shape[1], LANES):
                prefetch(vectors, item, d)  # for `_gather`
            trained += 1
            add(work, VARIANCE, variances, item, knobs.doubt)
            if len(implicit):
                add(work, PRIOR, implicit, item, 1)
    length = min(max(trained, knobs.shortest), knobs.longest)
    add(users, user, work, PRIOR, length ** (1 - knobs.history_power) / max(trained, length))
    assign(work, PRIOR, users, user, 1)
    untold = knobs.novice / (knobs.novice + max(trained, 1))
    for d in range(0, work.shape[1], LANES):
        store(
            work, PRECISION, d, spread(1) / (load(user_table, AROUND_MEAN, d) + load(user_table, OF_MEAN, d) * untold)
        )
    return trained


@step
def _summarise(values: Floats, times: Longs, knobs: Knobs, summaries: Floats, user: int) -> int:
    """Fills in the habits that need no model. Returns the age of the oldest rating, counted in distinct times."""
    age = top = bottom = 0
    total = fast = fast_count = slow = slow_count = 0.0
    for at in range(len(values)):
        if at and times[at] != times[at - 1]:
            age += 1
            fast, fast_count = fast * (1 - FAST_FADE), fast_count * (1 - FAST_FADE)
            slow, slow_count = slow * (1 - SLOW_FADE), slow_count * (1 - SLOW_FADE)
        value = (min(max(values[at], knobs.low), knobs.high) - knobs.mean) / knobs.deviation
        total, fast, slow = total + value, fast + value, slow + value
        fast_count, slow_count = fast_count + 1, slow_count + 1
        top += values[at] >= knobs.high
        bottom += values[at] <= knobs.low
    summaries[user, CONSTANT] = 1
    share = 1 / (len(values) + 1)
    summaries[user, BREVITY], summaries[user, GENEROSITY] = np.sqrt(share), total * share
    summaries[user, TOP_SHARE], summaries[user, BOTTOM_SHARE] = top * share, bottom * share
    summaries[user, LATELY] = fast / (fast_count + 1) - total * share
    summaries[user, TREND] = slow / (slow_count + 1) - total * share
    return age


@step
def _gather(
    history: History,
    start: int,
    size: int,
    occasions: Floats,
    tables: Tables,
    knobs: Knobs,
    user: Floats,
    rows: Floats,
    batch: Floats,
) -> None:
    """For a batch of ratings: each item's vector in context, the target, the response to `user[0]` and its slope."""
    _, items, values, _, contexts = history
    for j in range(size):
        place(rows, j, tables[0], tables[1], items[start + j])
        shift = 0.0
        if len(occasions) and contexts[start + j]:
            shift = dot(rows, j, occasions, contexts[start + j])
            add(rows, j, occasions, contexts[start + j], 1)
            rows[j, 0] = 1
        batch[TARGET, j] = (values[start + j] - knobs.mean) / knobs.deviation
        batch[SCORE, j], batch[SLOPE, j] = dot(rows, j, user, 0) + shift, 1
    if knobs.steepness:
        for j in range(0, size, LANES):
            response, slope = respond(load(batch, SCORE, j), knobs.floor, knobs.span, knobs.steepness)
            store(batch, SCORE, j, response)
            store(batch, SLOPE, j, slope)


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
    history: History,
    occasions: Floats,
    tables: Tables,
    knobs: Knobs,
    users: Floats,
    summaries: Floats,
    covariances: Floats,
) -> None:
    """Moves each row of `users` from what its features say to its posterior mean, by Gauss-Newton steps.

    Also fills in each user's summary and, if there is room for it, covariance.
    The ratings' errors are white noise plus a drifting bias. A Kalman filter, run over the rows and the residuals
    alike, makes them independent, and its last state is the drift that the next rating will share.
    """
    offsets, items, values, times, _ = history
    width, user_table = users.shape[1], tables[4]
    space = scratch(width + BATCH + CHANGE + 1, width)
    matrix, rows, work = space[:width], space[width : width + BATCH], space[width + BATCH :]
    batch = np.zeros((SLOPE + 1, BATCH), np.float32)

    for user in range(len(users)):
        first, last = offsets[user], offsets[user + 1]
        summaries[user, KNOWN] = _set_prior(items[first:last], tables, knobs, work, users, user)
        oldest = _summarise(values[first:last], times[first:last], knobs, summaries, user)
        noise, own_noise, drift = knobs.noise, knobs.noise, 0.0

        for _turn in range(3 if knobs.steepness else 2 if knobs.adaptation else 1):
            for d in range(width):
                clear(matrix, d)
            clear(work, GRADIENT)
            clear(work, DRIFT)
            drift, drift_variance, squares, count, age = 0.0, knobs.drift, 0.0, 0.0, oldest
            for start in range(first, last, BATCH):
                size = min(BATCH, last - start)
                _gather(history, start, size, occasions, tables, knobs, users[user:], rows, batch)
                for j in range(size):
                    kept = 1.0
                    if start + j > first and times[start + j] != times[start + j - 1]:
                        age, kept = age - 1, 1 - knobs.fade
                        drift_variance = knobs.drift + kept * kept * (drift_variance - knobs.drift)
                    gain, freshness = drift_variance / (drift_variance + 1), 1 / (1 + knobs.recency * age)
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

            noise = knobs.noise + knobs.adaptation * (own_noise - knobs.noise)
            explained, fitted = _newton_step(matrix, work, users, user, noise)
            freedom = knobs.noise_weight + max(count - fitted, 0)
            own_noise = (knobs.noise_weight * knobs.noise + max(squares - explained, 0)) / freedom

        users[user, 0] += knobs.carry * (drift - dot(work, DRIFT, work, CHANGE))
        summaries[user, NOISE], summaries[user, ERRATIC] = own_noise, 1 - 2 * knobs.noise / (own_noise + knobs.noise)
        if last > first:
            assign(users, user, users, user, max(1 + dot(summaries, user, user_table, STRETCH), LEAST_STRETCH))
            users[user, 0] += dot(summaries, user, user_table, LIFT)
        if len(covariances):
            for d in range(width):
                assign(covariances, user * width + d, matrix, d, noise)
