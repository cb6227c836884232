"""Maximum inner product search: finds a user's highest predictions without reading most items' vectors."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices, Mask
from penchant_models.kernels.algebra import copy_item, dot
from penchant_models.kernels.heap import replace_least
from penchant_models.kernels.jit import kernel

LOWEST = -1e30  # fast maths assumes that there are no infinities
SLACK = 1e-4  # covers the rounding of the bound


class Extents(NamedTuple):
    """Items with the largest norm first: they can score far from their bias, and the bound then rules out the rest."""

    items: Indices
    biases: Floats
    norms: Floats  # |q|


@kernel
def highest(trained: Floats, added: Floats, extents: Extents, user: Floats, passing: Mask, count: int) -> Indices:
    """The `count` passing items with the highest user[0] · y, the least first, or −1 if there are too few.

    With x = [a, b, p] and y = [1, bias, q], x·y ≤ a + b bias + |p| |q|. Items below that bound are not read.
    """
    order, biases, norms = extents
    best, values = np.full(count, -1, np.int32), np.full(count, LOWEST, np.float32)
    row = np.empty((1, trained.shape[1]), np.float32)
    base, slope = np.float32(user[0, 0] + SLACK), user[0, 1]
    reach = np.float32(np.sqrt(max(dot(user, 0, user, 0) - user[0, 0] ** 2 - slope**2, 0) + SLACK))
    for at in range(len(order)):
        if base + slope * biases[at] + reach * norms[at] > values[0] and passing[order[at]]:
            copy_item(row, 0, trained, added, order[at])
            value = dot(row, 0, user, 0)
            if value > values[0]:
                replace_least(best, values, order[at], value)
    return best
