"""Builds the rows of the item-item matrices, one item at a time. Items are numbered from the most rated one down."""

from typing import NamedTuple, Self

import numpy as np

from penchant_models.data import Csr, Floats, Indices, Longs
from penchant_models.kernels.heap import replace_least
from penchant_models.kernels.jit import inline, kernel

WINDOW = 20  # actions further apart in a user's order are not a sequence; wider finds more pairs, and takes longer
SWEEPS = 8  # of coordinate descent: more is closer to the exact regression, and slower


class Histories(NamedTuple):
    """Every user's ratings of some of the items, oldest first."""

    starts: Longs
    items: Indices
    weights: Floats
    places: Floats  # in the user's whole history; ratings of one time share their mean place


class Raters(NamedTuple):
    """What else is needed to go from those items to their raters."""

    starts: Longs  # in `rows`, for each item
    rows: Indices  # of the histories, grouped by item
    users: Indices  # of each row of the histories
    ties: Floats  # how many ratings share its place


class Order(NamedTuple):
    """Which pairs of a user's items count: all (direction 0), or those that follow (1) or precede (−1) one another."""

    direction: int
    fade: float  # the distance at which a pair's weight falls to 1/e
    nearnesses: Floats  # that weight, by half places

    @classmethod
    def of(cls, direction: int = 0, fade: float = 1.0) -> Self:
        halves = np.arange(2 * min(round(4 * fade), WINDOW) + 1, dtype=np.float32)
        return cls(direction, fade, np.exp(-halves / np.float32(2 * fade)))


@kernel
def place_in_order(offsets: Longs, times: Longs, places: Floats, ties: Floats) -> None:
    for user in range(len(offsets) - 1):
        first = offsets[user]
        for end in range(first + 1, offsets[user + 1] + 1):
            if end == offsets[user + 1] or times[end] != times[first]:
                for row in range(first, end):
                    places[row], ties[row] = (first + end) / 2 - offsets[user], end - first
                first = end


@inline
def _add(sums: Floats, touched: Indices, count: int, item: int, amount: np.float32) -> int:
    touched[np.uintp(count)] = item
    count += 1 if sums[np.uint32(item)] == 0 else 0
    sums[np.uint32(item)] += amount
    return count


@inline
def _add_together(others: Histories, user: int, weight: np.float32, sums: Floats, touched: Indices, count: int) -> int:
    for other in range(np.uintp(others.starts[user]), np.uintp(others.starts[user + 1])):
        count = _add(sums, touched, count, others.items[other], weight * others.weights[other])
    return count


@inline
def _add_in_order(
    others: Histories, user: int, own: tuple[float, float], order: Order, sums: Floats, touched: Indices, count: int
) -> int:
    (place, ties), (direction, fade, nearnesses) = own, order
    window = (len(nearnesses) - 1) / 2
    earliest = place - window if direction < 0 else place
    first, last = others.starts[user], others.starts[user + 1]
    beyond = last
    while first < beyond:
        middle = (first + beyond) // 2
        first, beyond = (middle + 1, beyond) if others.places[middle] < earliest else (first, middle)
    tied = np.float32(np.exp(-ties / (3 * fade)) / 2)
    for other in range(first, last):
        if others.places[other] > earliest + window:
            break
        halves = int(2 * abs(others.places[other] - place))
        nearness = nearnesses[halves] if halves else tied
        count = _add(sums, touched, count, others.items[other], nearness * others.weights[other])
    return count


@kernel
def find_neighbours(
    items: Indices,
    own: tuple[Histories, Raters],
    others: Histories,
    order: Order,
    factors: tuple[Floats, Floats],
    found: Csr,
    block: Floats,
) -> None:
    """For each of the own `items` i, offers `found` the sums with the items j of `others`, each times j's damping.

    `factors` are the users' weights w and the items' damping. With direction 0 a sum is Σ_u w_u x_ui x_uj. Otherwise it
    is Σ_u x_uj exp(−distance / fade), where u picked j after i (direction 1) or before it (−1). Each row of `found` is
    a heap that keeps the largest. `block` adds up the undamped sums among the first items.
    """
    histories, raters = own
    user_weights, damping = factors
    sums, touched = np.zeros(len(damping), np.float32), np.empty(len(damping) + 1, np.int32)
    for at, item in enumerate(items):
        count = 0
        for row in raters.rows[raters.starts[item] : raters.starts[item + 1]]:
            user = raters.users[row]
            if order.direction == 0:
                count = _add_together(others, user, histories.weights[row] * user_weights[user], sums, touched, count)
            elif raters.ties[row] <= WINDOW:
                moment = histories.places[row], raters.ties[row]
                count = _add_in_order(others, user, moment, order, sums, touched, count)
        if at < len(block):
            for other in range(block.shape[1]):
                block[at, other] += sums[other]
        sums[item] = 0
        room = slice(found.starts[at], found.starts[at + 1])
        columns, values = found.columns[room], found.values[room]
        for other in touched[:count]:
            if sums[other] * damping[other] > values[0]:
                replace_least(columns, values, other, sums[other] * damping[other])
            sums[other] = 0


@inline
def _gather(members: Indices, places: Indices, gram: Csr, block: Floats, system: Floats) -> None:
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
def regress(first: int, last: int, gram: Csr, block: Floats, diagonal: Floats, solved: Floats) -> None:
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
