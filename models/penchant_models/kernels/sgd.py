"""Stochastic gradient descent for PMF."""

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.algebra import dot, prefetch_ahead, respond
from penchant_models.kernels.jit import kernel
from penchant_models.kernels.simd import LANES, load, store


@kernel
def shuffle_into_blocks(
    ratings: tuple[Longs, Indices, Floats],
    first_user: int,
    layout: tuple[Indices, Indices],
    count: int,
    draws: NDArray[np.uint32],
) -> tuple[Longs, Indices, Indices, Floats]:
    """Sorts the ratings into `count` shuffled blocks. Gives where each ends, then the users, items and targets.

    `layout` has each item's block, and its row in its stripe. The shuffle is Fisher and Yates's, inside out.
    """
    offsets, rated, values = ratings
    blocks, numbers = layout
    starts = np.zeros(count + 1, np.int64)
    for item in rated:
        starts[blocks[item] + 1] += 1
    starts = np.cumsum(starts)
    ends, users, items, targets = starts[:-1].copy(), np.empty_like(rated), np.empty_like(rated), np.empty_like(values)
    for user in range(len(offsets) - 1):
        for row in range(offsets[user], offsets[user + 1]):
            block = blocks[rated[row]]
            last = ends[block]
            at = starts[block] + ((last - starts[block] + 1) * np.int64(draws[row]) >> 32)
            users[last], items[last], targets[last] = users[at], items[at], targets[at]
            users[at], items[at], targets[at] = first_user + user, numbers[rated[row]], values[row]
            ends[block] += 1
    return ends, users, items, targets


@kernel
def descend(
    ratings: tuple[Indices, Indices, Floats],
    users: Floats,
    items: Floats,
    rates: Floats,
    decays: Floats,
    curve: tuple[float, float, float],
) -> None:
    """One gradient step for each rating on ½ (z − g(x·y))², where g is the logistic response with the given `curve`.

    `rates` has a row for users and one for items, with a step size for each coordinate: zero pins it. Each step also
    multiplies both vectors by `decays`, which is the gradient of an L2 penalty. Sixteen ratings go at a time, so that
    their logistic functions are one vector operation.
    """
    rating_users, rating_items, targets = ratings
    batch = np.zeros((2, LANES), np.float32)
    for start in range(0, len(targets), LANES):
        size = min(LANES, len(targets) - start)
        for j in range(size):
            prefetch_ahead(users, rating_users, start + j)
            prefetch_ahead(items, rating_items, start + j)
            batch[0, j] = dot(users, rating_users[start + j], items, rating_items[start + j])
            batch[1, j] = targets[start + j]
        response, slope = respond(load(batch, 0, 0), *curve)
        store(batch, 0, 0, (load(batch, 1, 0) - response) * slope)
        for j in range(size):
            user, item, pull = rating_users[start + j], rating_items[start + j], batch[0, j]
            for d in range(0, users.shape[1], LANES):
                x, y, kept = load(users, user, d), load(items, item, d), load(decays, 0, d)
                store(users, user, d, x * kept + y * pull * load(rates, 0, d))
                store(items, item, d, y * kept + x * pull * load(rates, 1, d))
