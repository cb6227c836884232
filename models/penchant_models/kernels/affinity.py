"""Adds up the item-item weights of a history, without visiting the items that it does not reach."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Csr, Floats, Indices, Longs
from penchant_models.kernels.algebra import add, clear, dot
from penchant_models.kernels.history import ALL, LANE_NAMES, LAST, RECENT, Profile
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.simd import LANES, aligned_empty, load, prefetch, store, total

# Sparse matrices in one table: an item's row of each, then the next item's.
MATRIX_NAMES = ("regression", "together", "after", "before", "next")
MATRICES = len(MATRIX_NAMES)
REGRESSION, TOGETHER, AFTER, BEFORE, NEXT = range(MATRICES)
LANES_OF = np.array([[matrix == name for matrix, _ in LANE_NAMES] for name in MATRIX_NAMES], np.float32)
RANKS = (8, 32)  # the low-rank term is cut at each of these
NEGLIGIBLE = 1e-3  # an item's share of a faded view below which its sequential rules are skipped, to save time


class Factors(NamedTuple):
    """Vectors for some of the items."""

    items: Indices
    rows: Indices  # each trained item's row, or −1
    inward: Floats
    outward: Floats


class Reached(NamedTuple):
    """The profile's items, and then their neighbours."""

    items: Indices
    sums: Floats  # a row for each: every lane's weights times its matrix


@inline
def row_of(item: int, rows: Indices) -> int:
    return rows[item] if item < len(rows) else -1


@inline
def _prefetch_weights(sparse: Csr, item: int) -> None:
    """Each item's weights lie elsewhere in memory, and leave the processor's caches between two requests."""
    starts, columns, values = sparse
    if MATRICES * (item + 1) < len(starts):
        for at in range(starts[MATRICES * item], starts[MATRICES * item + AFTER], LANES):
            prefetch(columns, at)
            prefetch(values, at)


@kernel
def reach(profile: Profile, sparse: Csr, slots: Indices) -> Reached:
    """`slots` is as `profile` left it. Every reached item is left with its row there, plus 1."""
    (starts, columns, values), own = sparse, profile.items
    trained, most = (len(starts) - 1) // MATRICES, len(own)
    for item in own:
        most += starts[MATRICES * (item + 1)] - starts[MATRICES * item] if item < trained else 0
    items, count = np.empty(min(most, len(slots)), np.int32), len(own)
    sums = aligned_empty(len(items), LANES)
    for row, item in enumerate(own):
        items[row] = item
        clear(sums, row)
    for row, item in enumerate(own):
        _prefetch_weights(sparse, own[min(row + 2, len(own) - 1)])
        for matrix in range(MATRICES if item < trained else 0):
            weights = load(profile.views, row, 0) * load(LANES_OF, matrix, 0)
            if matrix >= AFTER and total(weights) < NEGLIGIBLE:
                continue
            for at in range(np.uintp(starts[MATRICES * item + matrix]), np.uintp(starts[MATRICES * item + matrix + 1])):
                other = np.uint32(columns[at])
                if slots[other] == 0:
                    clear(sums, count)
                    items[count], count = other, count + 1
                    slots[other] = count
                slot = np.uint32(slots[other] - 1)
                store(sums, slot, 0, load(sums, slot, 0) + weights * values[at])
    return Reached(items[:count], sums[:count])


@inline
def pool(profile: Profile, factors: Factors, pooled: Floats) -> None:
    """pooled[view] = the sum of the profile's inward vectors, weighted as in that plain view."""
    for view in range(LAST + 1):
        clear(pooled, view)
    for at, item in enumerate(profile.items):
        row = row_of(item, factors.rows)
        for view in range(LAST + 1 if row >= 0 else 0):
            add(pooled, view, factors.inward, row, profile.views[at, view])


@kernel
def dense_sums(profile: Profile, rows: Indices, dense: Floats) -> Floats:
    """The dense matrix times the profile's items alike, in the view `recent`, and times the dislikes: a row each.

    Of the last only the negative part is kept, so that a dislike does not pull in its neighbours.
    """
    sums = aligned_empty(3, dense.shape[1])
    for view in range(3):
        clear(sums, view)
    if not (len(dense) and profile.length):
        return sums
    even = np.float32(1 / len(profile.items))
    for at, item in enumerate(profile.items):
        row = row_of(item, rows)
        if row >= 0:
            for d in range(0, dense.shape[1], LANES):
                weights = load(dense, row, d)
                store(sums, ALL, d, load(sums, ALL, d) + weights * even)
                store(sums, RECENT, d, load(sums, RECENT, d) + weights * profile.views[at, RECENT])
    for item in profile.disliked:
        row = row_of(item, rows)
        if row >= 0:
            add(sums, 2, dense, row, 1 / (profile.length + len(profile.disliked)))
    for at in range(dense.shape[1]):
        sums[2, at] = min(sums[2, at], 0)
    return sums


@inline
def products(table: Floats, vector: Floats, row: int, found: Floats) -> None:
    """found[j] = table[j] · vector[row]"""
    for at in range(len(found)):
        found[at] = dot(table, at, vector, row)


@kernel
def row_sums(sparse: Csr, rows: Longs, weights: Floats, slots: Indices) -> tuple[Indices, Floats]:
    """The columns and values of the weighted sum of these rows. `slots` has a zero for each column, and is left so."""
    (starts, columns, values), most, count = sparse, 0, 0
    for row in rows:
        most += starts[row + 1] - starts[row]
    items, sums = np.empty(min(most, len(slots)), np.int32), np.zeros(min(most, len(slots)), np.float32)
    for turn, row in enumerate(rows):
        for at in range(starts[row], starts[row + 1]):
            if slots[columns[at]] == 0:
                items[count], count = columns[at], count + 1
                slots[columns[at]] = count
            sums[slots[columns[at]] - 1] += weights[turn] * values[at]
    for item in items[:count]:
        slots[item] = 0
    return items[:count], sums[:count]
