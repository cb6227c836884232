"""Finds each item's neighbours in G = XᵀX, one row of G at a time, and regresses the item on them."""

import numpy as np
from numba import njit

from penchant_models.data import Floats, Indices, Longs

SWEEPS = 12


@njit(nogil=True, cache=True, fastmath=True)
def gram_rows(
    first: int,
    by_item: tuple[Longs, Indices, Floats],
    by_user: tuple[Longs, Indices, Floats],
    damping: Floats,
    slots: Indices,
    block: Floats,
    neighbours: Indices,
    products: Floats,
) -> None:
    item_starts, raters, rater_weights = by_item
    user_starts, rated, rated_weights = by_user
    sums = np.zeros(len(slots), np.float32)
    touched = np.empty(len(slots) + 1, np.int32)
    for row in range(len(neighbours)):
        item, count = first + row, 0
        for at in range(item_starts[item], item_starts[item + 1]):
            user, weight = raters[at], rater_weights[at]
            for entry in range(user_starts[user], user_starts[user + 1]):
                other = rated[entry]
                touched[count] = other
                count += sums[other] == 0
                sums[other] += weight * rated_weights[entry]
        sums[item] = 0
        others = touched[:count]
        best = others[np.argsort(-sums[others] * damping[others])[: neighbours.shape[1]]]
        neighbours[row, : len(best)] = best
        products[row, : len(best)] = sums[best]
        for other in others:
            if slots[item] >= 0 and slots[other] >= 0:
                block[slots[item], slots[other]] = sums[other]
            sums[other] = 0


@njit(nogil=True, cache=True, fastmath=True)
def regress(
    first: int, last: int, neighbours: Indices, products: Floats, diagonal: Floats, slots: Indices, block: Floats
) -> Floats:
    width = neighbours.shape[1]
    solved = np.zeros((last - first, width), np.float32)
    for item in range(first, last):
        members = neighbours[item][products[item] > 0]
        size = len(members)
        system = np.zeros((size, size), np.float32)
        for a in range(size):
            for b in range(size):
                if slots[members[a]] >= 0 and slots[members[b]] >= 0:
                    system[a, b] = block[slots[members[a]], slots[members[b]]]
            system[a, a] = diagonal[members[a]]
        residual, weights = products[item][products[item] > 0], np.zeros(size, np.float32)
        for _ in range(SWEEPS):
            for a in range(size):
                step = max(residual[a] / system[a, a], -weights[a])
                weights[a] += step
                for b in range(size):
                    residual[b] -= step * system[a, b]
        solved[item - first][products[item] > 0] = weights
    return solved
