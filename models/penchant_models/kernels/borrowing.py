"""Lets a new item borrow from the known items that it resembles.

Its weights on them are a kernel ridge regression, w = (K + RIDGE × I)⁻¹ k, among its nearest ones. K holds their
kernels with each other, and k with the item. So ten near copies of one item count about as much as one. The weights are
worked out when they are first needed, and depend only on the item's row and on the version.
"""

import numpy as np

from penchant_models.data import Floats, Indices, Mask
from penchant_models.kernels.algebra import add, clear, dot, invert
from penchant_models.kernels.cosine import IN_LISTS, LONGEST_ROW, ContentArrays, cosine, is_described, pooled
from penchant_models.kernels.history import Profile
from penchant_models.kernels.inverted_index import KNOWN, Search, fame, is_new, nearest_to
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.selection import FilterArrays
from penchant_models.kernels.simd import LANES, aligned_empty

NEIGHBOURS = 64  # more gains little, at a cost that grows with its square
RIDGE = 0.3  # more is nearer to a plain sum of the neighbours
LENDING, LENDERS = 8, 4  # the newest new items of a history, and the neighbours of each that join it


@inline
def _kernel(likeness: float) -> float:
    return likeness * (0.4 + 0.6 * likeness)


@kernel
def solve(content: ContentArrays, item: int, everything: FilterArrays, nothing: Mask) -> None:
    """Fills in the neighbours of the item's row, the nearest first. Two threads that both do so write the same."""
    row, search = content.rows[IN_LISTS, item], Search(IN_LISTS, KNOWN, KNOWN, 16_000, 20_000, 2 * NEIGHBOURS, False)
    items, likenesses = nearest_to(content, np.full(1, item, np.int32), search, everything, nothing)
    ranks = np.empty(len(items), np.float32)
    for at, other in enumerate(items):
        ranks[at] = -likenesses[at] * fame(content, other) ** 0.25
    chosen = np.argsort(ranks)[:NEIGHBOURS]
    matrix, own = np.zeros((NEIGHBOURS, NEIGHBOURS), np.float32), np.zeros((1, NEIGHBOURS), np.float32)
    for at in range(NEIGHBOURS):
        matrix[at, at] = 1 + RIDGE
    for at, place in enumerate(chosen):
        pool, own[0, at] = pooled(content, items[place : place + 1], np.ones(1, np.float32)), _kernel(likenesses[place])
        for other in range(at):
            matrix[at, other] = matrix[other, at] = _kernel(cosine(pool, content, items[chosen[other]], LONGEST_ROW))
    invert(matrix)
    for at, place in enumerate(chosen):
        content.neighbours[row, at], content.weights[row, at] = items[place], dot(matrix, at, own, 0)
    content.solved[row] = True


@kernel
def prepare(content: ContentArrays, items: Indices, samples: tuple[FilterArrays, Mask]) -> None:
    """Solves those of the items that need it. The samples only lend their types, so that a search compiles once."""
    like, taken = samples
    for item in items:
        row = content.rows[IN_LISTS, item]
        if is_new(content, item) and is_described(content, row) and not content.solved[row]:
            solve(content, item, FilterArrays(like.skip, like.allowed[:0], like.boost[:0], 1.0), taken[:0])


@kernel
def with_lenders(
    content: ContentArrays, profile: Profile, mix: Floats, slots: Indices, samples: tuple[FilterArrays, Mask]
) -> tuple[Profile, float]:
    """The profile, followed by the known items nearest to its newest new ones; and the share of it that those have.

    An item's lenders together weigh what it does, times the root of how much of it all its neighbours explain.
    """
    borrowers, found, novelty = np.empty(LENDING, np.int32), 0, 0.0
    for at, item in enumerate(profile.items):
        if found < LENDING and is_new(content, item) and is_described(content, content.rows[IN_LISTS, item]):
            borrowers[found], found, novelty = at, found + 1, novelty + dot(profile.views, at, mix, 0)
    if not found:
        return profile, 0.0
    borrowers = borrowers[:found]
    prepare(content, profile.items[borrowers], samples)
    count, room = len(profile.items), len(profile.items) + LENDERS * len(borrowers)
    items, views, own = np.empty(room, np.int32), aligned_empty(room, LANES), aligned_empty(room, LANES)
    for at in range(room):
        clear(views, at)
        clear(own, at)
        if at < count:
            items[at] = profile.items[at]
            add(views, at, profile.views, at, 1)
            add(own, at, profile.own, at, 1)
    for turn in range(found):
        borrower = borrowers[turn]
        row = content.rows[IN_LISTS, items[borrower]]
        explained, nearest = np.float32(0), np.float32(1e-9)
        for at in range(NEIGHBOURS):
            explained += content.weights[row, at]
            nearest += max(content.weights[row, at], 0) if at < LENDERS else 0
        for at in range(LENDERS):
            lender, weight = (
                content.neighbours[row, at],
                content.weights[row, at] * np.sqrt(np.maximum(explained, 0)) / nearest,
            )
            if weight > 0 and not (profile.disliked == lender).any():
                if slots[lender] == 0:
                    items[count], count = lender, count + 1
                    slots[lender] = count
                add(views, slots[lender] - 1, views, borrower, weight)
    return Profile(items[:count], views[:count], own[:count], *profile[3:]), novelty
