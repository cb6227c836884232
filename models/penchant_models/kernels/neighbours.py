"""Builds the rows of the link matrices, one item at a time. Items are numbered from the most rated one down."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.heap import replace_least
from penchant_models.kernels.lanes import kernel, step

WINDOW = 20  # ratings further apart than this in a user's order are not linked
FADE = 5.0  # the distance at which that link falls to 1/e
SWEEPS = 8


class Histories(NamedTuple):
    """The ratings by user, oldest first, with an index by item."""

    user_starts: Longs
    users: Indices
    items: Indices
    weights: Floats
    places: Floats  # in the user's order; ratings of one time share their mean place
    ties: Floats  # how many ratings share that place
    item_starts: Longs
    by_item: Indices


class Rows(NamedTuple):
    """A sparse matrix with a fixed room for each row. Unused room holds zeros."""

    starts: Longs
    columns: Indices
    values: Floats


@kernel
def place_in_order(offsets: Longs, times: Longs, places: Floats, ties: Floats) -> None:
    for user in range(len(offsets) - 1):
        first = offsets[user]
        for end in range(first + 1, offsets[user + 1] + 1):
            if end == offsets[user + 1] or times[end] != times[first]:
                for row in range(first, end):
                    places[row], ties[row] = (first + end) / 2 - offsets[user], end - first
                first = end


@step
def _add(sums: Floats, touched: Indices, count: int, item: int, amount: np.float32) -> int:
    touched[np.uintp(count)] = item
    count += 1 if sums[np.uint32(item)] == 0 else 0
    sums[np.uint32(item)] += amount
    return count


@step
def _add_together(data: Histories, item: int, power: float, sums: Floats, touched: Indices) -> int:
    """sums[j] = Σ_u x_ui x_uj / n_u^power"""
    count = 0
    for own in data.by_item[data.item_starts[item] : data.item_starts[item + 1]]:
        first, last = data.user_starts[data.users[own]], data.user_starts[data.users[own] + 1]
        weight = np.float32(data.weights[own] / (last - first) ** power)
        for other in range(np.uintp(first), np.uintp(last)):
            count = _add(sums, touched, count, data.items[other], weight * data.weights[other])
    return count


@step
def _add_in_order(data: Histories, item: int, direction: int, sums: Floats, touched: Indices) -> int:
    """sums[j] = Σ_u x_uj exp(−distance / FADE), where u rated j after the item (direction 1) or before it (−1)."""
    count = 0
    for own in data.by_item[data.item_starts[item] : data.item_starts[item + 1]]:
        if data.ties[own] > WINDOW:
            continue
        first, last = data.user_starts[data.users[own]], data.user_starts[data.users[own] + 1]
        for other in range(max(first, own - WINDOW), min(last, own + WINDOW + 1)):
            gap = direction * (data.places[other] - data.places[own])
            if gap >= 0:
                nearness = np.exp(-gap / FADE) if gap > 0 else np.exp(-data.ties[own] / (3 * FADE)) / 2
                count = _add(sums, touched, count, data.items[other], np.float32(nearness * data.weights[other]))
    return count


@kernel
def find_neighbours(
    first: int, last: int, data: Histories, direction: int, power: float, damping: Floats, found: Rows, block: Floats
) -> None:
    """Keeps, for each item, the sums that are largest after damping. `block` gets all those among the first items."""
    sums, touched = np.zeros(len(damping), np.float32), np.empty(len(damping) + 1, np.int32)
    for item in range(first, last):
        if direction:
            count = _add_in_order(data, item, direction, sums, touched)
        else:
            count = _add_together(data, item, power, sums, touched)
        if item < len(block):
            for other in range(len(block)):
                block[item, other] = sums[other]
        sums[item] = 0
        room = slice(found.starts[item], found.starts[item + 1])
        columns, values = found.columns[room], found.values[room]
        for other in touched[:count]:
            if sums[other] * damping[other] > values[0]:
                replace_least(columns, values, other, sums[other] * damping[other])
            sums[other] = 0
        for at in range(len(values)):
            values[at] /= damping[columns[at]]


@step
def _gather(members: Indices, places: Indices, gram: Rows, block: Floats, system: Floats) -> None:
    """G among the members. Outside the block, a pair is zero unless an item there has the other as a neighbour."""
    for a, member in enumerate(members):
        for b, other in enumerate(members):
            inside = max(member, other) < len(block)
            system[a, b] = block[np.uint32(member), np.uint32(other)] if inside else 0
    for a, member in enumerate(members):
        if member >= len(block):
            for at in range(gram.starts[member], gram.starts[member + 1]):
                place = places[gram.columns[at]]
                if place > 0 and gram.values[at] > 0:
                    system[a, place - 1] = system[place - 1, a] = gram.values[at]


@kernel
def regress(first: int, last: int, gram: Rows, block: Floats, diagonal: Floats, solved: Floats) -> None:
    """For each item j with neighbours N, minimises ½ bᵀAb − bᵀG_Nj over b ≥ 0 by coordinate descent.

    A is G_NN with `diagonal` on its diagonal. `solved` takes b in the layout of `gram`.
    """
    width = 0
    for item in range(first, last):
        width = max(width, gram.starts[item + 1] - gram.starts[item])
    system, residual = np.empty((width, width), np.float32), np.empty(width, np.float32)
    places = np.zeros(len(diagonal), np.int32)
    for item in range(first, last):
        start, stop = gram.starts[item], gram.starts[item + 1]
        members, weights = gram.columns[start:stop], solved[start:stop]
        for a, member in enumerate(members):
            residual[a] = gram.values[start + a]
            if residual[a] > 0:
                places[member] = a + 1
        _gather(members, places, gram, block, system)
        for a, member in enumerate(members):
            system[a, a], places[member] = diagonal[member], 0
        for _ in range(SWEEPS):
            for a in range(len(members)):
                change = max(residual[a] / system[a, a], -weights[a])
                if change != 0:
                    weights[a] += change
                    for b in range(len(members)):
                        residual[b] -= change * system[a, b]
