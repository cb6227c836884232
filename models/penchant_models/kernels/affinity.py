"""Adds up a history's item-item weights, and finds the highest affinities without visiting the other items.

    affinity_j = appeal_j × (share × popularity_j + max(0, sums_j))

`sums` is scratch space with one zero for each item. Every kernel that Python calls leaves it as it found it.
"""

from typing import NamedTuple, Self

import numpy as np

from penchant_models.data import Csr, Floats, Indices, Mask
from penchant_models.data.arrays import read_only
from penchant_models.kernels.algebra import add
from penchant_models.kernels.heap import replace_least
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.simd import LANES, prefetch

MATRICES = 4  # sparse ones, in one table: an item's row of each, then the next item's
RANKS = (8, 16, 32)  # the low-rank term, cut at each of these
CHANNELS = MATRICES + len(RANKS)
SKIPPED = np.float32(-1e30)


class Profile(NamedTuple):
    """What affinity needs of one user."""

    items: Indices
    weights: Floats  # items × CHANNELS
    prior_share: float


class Prior(NamedTuple):
    """What affinity is without a history. The last entry of the first two arrays is that of any added item."""

    popularity: Floats
    appeal: Floats
    order: Indices  # the trained items, by falling popularity × appeal

    @classmethod
    def of(cls, popularity: Floats, appeal: Floats) -> Self:
        order = np.argsort(-(popularity * appeal)[:-1], kind="stable").astype(np.int32)
        return cls(read_only(popularity), read_only(appeal), read_only(order))


class Tables(NamedTuple):
    """The arrays of an `ItemItem`, and the prior."""

    sparse: Csr
    head: Indices
    slots: Indices
    inward: Floats
    outward: Floats
    prior: Prior


class FilterArrays(NamedTuple):
    """An `ItemFilter` as kernels take it. An empty `allowed` or `boost` stands for none."""

    skip: Indices
    allowed: Mask
    boost: Floats


@kernel
def _add_low_rank(profile: Profile, tables: Tables, sums: Floats) -> None:
    """The low-rank term: the history is projected on the factors, and back on every item of the head."""
    (items, weights, _), (_, head, slots, inward, outward, _) = profile, tables
    bands, lifts = np.zeros((len(RANKS), RANKS[-1]), np.float32), np.zeros(len(head), np.float32)
    for term, item in enumerate(items):
        if item < len(slots) and slots[item] >= 0:
            for band in range(len(RANKS)):
                add(bands, band, inward, slots[item], weights[term, MATRICES + band])
    taste = np.zeros(RANKS[-1], np.float32)
    for band, rank in enumerate(RANKS):
        for factor in range(rank):
            taste[factor] += bands[band, factor]
    for factor, weight in enumerate(taste):
        for slot in range(len(head)):
            lifts[slot] += weight * outward[factor, slot]
    for slot, item in enumerate(head):
        sums[np.uint32(item)] += lifts[slot]


@inline
def _prefetch_weights(sparse: Csr, item: int) -> None:
    """Each item's weights lie elsewhere in memory, and leave the processor's caches between two requests."""
    starts, columns, values = sparse
    if MATRICES * (item + 1) < len(starts):
        for at in range(starts[MATRICES * item], starts[MATRICES * (item + 1)], LANES):
            prefetch(columns, at)
            prefetch(values, at)


@kernel
def _add_weights(profile: Profile, tables: Tables, sums: Floats) -> int:
    """Fills `sums`, and says how many additions that took."""
    (items, weights, _), (starts, columns, values) = profile, tables.sparse
    trained, additions = len(tables.slots), len(tables.head)
    for term, item in enumerate(items):
        _prefetch_weights(tables.sparse, items[min(term + 2, len(items) - 1)])
        for matrix in range(MATRICES if item < trained else 0):
            weight = weights[term, matrix]
            first, last = starts[MATRICES * item + matrix], starts[MATRICES * item + matrix + 1]
            additions += last - first
            for at in range(np.uintp(first), np.uintp(last)):
                sums[np.uint32(columns[at])] += weight * values[at]
    _add_low_rank(profile, tables, sums)
    return additions


@inline
def _affinity(item: int, total: np.float32, share: float, prior: Prior) -> float:
    return _affinity_at(np.uintp(min(item, len(prior.order))), total, share, prior)


@inline
def _affinity_at(row: np.uintp, total: np.float32, share: float, prior: Prior) -> float:
    popularity, appeal, _ = prior
    return appeal[row] * (np.float32(share) * popularity[row] + max(total, np.float32(0)))  # type: ignore[no-any-return]


@inline
def _offer(item: int, value: float, allowed: Mask, boost: Floats, best: Indices, values: Floats) -> None:
    if len(boost):
        value *= boost[item]
    if value > values[0] and (len(allowed) == 0 or allowed[item]):
        replace_least(best, values, item, value)


@inline
def _few(additions: int, sums: Floats) -> bool:
    """Whether walking the history's weights again is quicker than a sweep of all the items."""
    return 4 * additions < len(sums)


@kernel
def _reached(profile: Profile, tables: Tables, additions: int) -> Indices:
    """The items that `_add_weights` added to, with repeats."""
    items, (starts, columns, _), head, slots = profile.items, tables.sparse, tables.head, tables.slots
    reached, count = np.empty(additions, np.int32), 0
    for item in head:
        reached[count], count = item, count + 1
    for item in items:
        if item < len(slots):
            for at in range(starts[MATRICES * item], starts[MATRICES * (item + 1)]):
                reached[count], count = columns[at], count + 1
    return reached


@kernel
def top_affinities(
    profile: Profile, tables: Tables, item_filter: FilterArrays, sums: Floats, count: int
) -> tuple[Indices, Floats]:
    """The `count` highest values of affinity × boost, the least first. If fewer items qualify, the rest are −1."""
    prior, (skip, allowed, boost) = tables.prior, item_filter
    best, values = np.full(count, -1, np.int32), np.full(count, -1, np.float32)
    share, order, trained = profile.prior_share, prior.order, len(prior.order)
    additions = _add_weights(profile, tables, sums)
    for item in skip:
        if 0 <= item < len(sums):
            sums[item] = SKIPPED
    most_boost = np.float32(0 if len(boost) else 1)
    for factor in boost:
        most_boost = max(most_boost, factor)

    # Down the trained items by prior, then the added ones, for as long as the prior alone could earn a place.
    for first, last in ((0, trained), (trained, len(sums))):
        for at in range(first, last):
            item = order[at] if at < trained else at
            if _affinity(item, np.float32(0), share, prior) * most_boost <= values[0]:
                break
            if sums[item] > SKIPPED:
                _offer(item, _affinity(item, sums[item], share, prior), allowed, boost, best, values)
                sums[item] = 0

    # Then whatever else the history lifted, by the shorter way.
    if _few(additions, sums):
        for item in _reached(profile, tables, additions):
            if sums[item] > 0:
                _offer(item, _affinity(item, sums[item], share, prior), allowed, boost, best, values)
            sums[item] = 0
    else:
        for item in range(trained):  # apart from the offers, so that it vectorises
            value = _affinity_at(np.uintp(item), sums[item], share, prior)
            sums[item] = value if sums[item] > 0 else SKIPPED
        for item in range(trained):
            if sums[item] * most_boost > values[0] and sums[item] > 0:
                _offer(item, sums[item], allowed, boost, best, values)
        for item in range(trained):
            sums[item] = 0
    for item in skip:
        if 0 <= item < len(sums):
            sums[item] = 0
    return best, values


@kernel
def affinities(profile: Profile, tables: Tables, sums: Floats, items: Indices) -> Floats:
    additions = _add_weights(profile, tables, sums)
    values = np.empty(len(items), np.float32)
    for at, item in enumerate(items):
        values[at] = _affinity(item, sums[item], profile.prior_share, tables.prior)
    if _few(additions, sums):
        for item in _reached(profile, tables, additions):
            sums[item] = 0
    else:
        for item in range(len(sums)):
            sums[item] = 0
    return values


@kernel
def read_weights(sources: Indices, targets: Indices, sparse: Csr, sums: Floats, found: Floats) -> None:
    """found[matrix, s, t] = that matrix's weight from sources[s] to the distinct targets[t]."""
    starts, columns, values = sparse
    trained = (len(starts) - 1) // MATRICES
    for place, item in enumerate(targets):
        sums[item] = place + 1
    for source, item in enumerate(sources):
        for matrix in range(MATRICES if item < trained else 0):
            for at in range(np.uintp(starts[MATRICES * item + matrix]), np.uintp(starts[MATRICES * item + matrix + 1])):
                place = int(sums[np.uint32(columns[at])])
                if place > 0:
                    found[matrix, source, place - 1] = values[at]
    for item in targets:
        sums[item] = 0
