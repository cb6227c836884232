"""Stochastic gradient descent for PMF."""

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.kernels.algebra import dot, foresee, respond
from penchant_models.kernels.lanes import LANES, kernel, load, store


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
            foresee(users, rating_users, start + j)
            foresee(items, rating_items, start + j)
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
