"""Adds up a history's links, and finds the items with the highest affinity without visiting the others.

    affinity_j = appeal_j × (share × popularity_j + max(0, sums_j))

`sums` is scratch space with one zero for each item. Every kernel that Python calls leaves it as it found it.
"""

import numpy as np

from penchant_models.data import Floats, Indices, Longs, Mask
from penchant_models.kernels.algebra import add
from penchant_models.kernels.heap import replace_least
from penchant_models.kernels.lanes import LANES, kernel, prefetch_entry, step

MATRICES = 4  # sparse ones, in one table: an item's row of each, then the next item's
RANKS = (8, 16, 32)  # the low-rank term, cut at each of these
CHANNELS = MATRICES + len(RANKS)
SKIPPED = np.float32(-1e30)

Table = tuple[Longs, Indices, Floats]  # where each row starts, its columns and its values
Patterns = tuple[Indices, Indices, Floats, Floats]  # the head's items, each item's place in it, the two factors
Prior = tuple[Floats, Floats, Indices]  # popularity and appeal (the last is any added item's), items by their product
Terms = tuple[Indices, Floats, float]  # a history's items, their weight in each channel, and popularity's share


@kernel
def _add_patterns(terms: Terms, patterns: Patterns, sums: Floats) -> None:
    """The low-rank term: the history is summed into a taste, which lifts every item of the head."""
    (items, weights, _), (head, slots, inward, outward) = terms, patterns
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


@step
def _foresee_links(table: Table, item: int) -> None:
    """Between two requests the links leave the processor's caches, and each item's lie somewhere else."""
    starts, columns, values = table
    if MATRICES * (item + 1) < len(starts):
        for at in range(starts[MATRICES * item], starts[MATRICES * (item + 1)], LANES):
            prefetch_entry(columns, at)
            prefetch_entry(values, at)


@kernel
def _add_links(terms: Terms, table: Table, patterns: Patterns, sums: Floats) -> int:
    """Fills `sums`, and says how many additions that took."""
    (items, weights, _), (starts, columns, values) = terms, table
    trained, additions = len(patterns[1]), len(patterns[0])
    for term, item in enumerate(items):
        _foresee_links(table, items[min(term + 2, len(items) - 1)])
        for matrix in range(MATRICES if item < trained else 0):
            weight = weights[term, matrix]
            first, last = starts[MATRICES * item + matrix], starts[MATRICES * item + matrix + 1]
            additions += last - first
            for at in range(np.uintp(first), np.uintp(last)):
                sums[np.uint32(columns[at])] += weight * values[at]
    _add_patterns(terms, patterns, sums)
    return additions


@step
def _affinity(item: int, total: np.float32, share: float, prior: Prior) -> float:
    return _affinity_at(np.uintp(min(item, len(prior[2]))), total, share, prior)


@step
def _affinity_at(row: np.uintp, total: np.float32, share: float, prior: Prior) -> float:
    popularity, appeal, _ = prior
    return appeal[row] * (np.float32(share) * popularity[row] + max(total, np.float32(0)))  # type: ignore[no-any-return]


@step
def _offer(item: int, value: float, allowed: Mask, boost: Floats, best: Indices, values: Floats) -> None:
    if len(boost):
        value *= boost[item]
    if value > values[0] and (len(allowed) == 0 or allowed[item]):
        replace_least(best, values, item, value)


@step
def _few(additions: int, sums: Floats) -> bool:
    """Whether walking the history's links again is quicker than a sweep of all the items."""
    return 4 * additions < len(sums)


@kernel
def _reached(terms: Terms, table: Table, patterns: Patterns, additions: int) -> Indices:
    """The items that `_add_links` added to, with repeats."""
    items, starts, columns, head, slots = terms[0], table[0], table[1], patterns[0], patterns[1]
    reached, count = np.empty(additions, np.int32), 0
    for item in head:
        reached[count], count = item, count + 1
    for item in items:
        if item < len(slots):
            for at in range(starts[MATRICES * item], starts[MATRICES * (item + 1)]):
                reached[count], count = columns[at], count + 1
    return reached


@kernel
def strongest(
    terms: Terms,
    table: Table,
    patterns: Patterns,
    prior: Prior,
    sums: Floats,
    skip: Indices,
    allowed: Mask,
    boost: Floats,
    count: int,
) -> tuple[Indices, Floats]:
    """The `count` highest values of affinity × boost, the least first. If fewer items qualify, the rest are −1.

    An empty `allowed` or `boost` stands for none.
    """
    best, values = np.full(count, -1, np.int32), np.full(count, -1, np.float32)
    share, order, trained = terms[2], prior[2], len(prior[2])
    additions = _add_links(terms, table, patterns, sums)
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
        for item in _reached(terms, table, patterns, additions):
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
def affinities(terms: Terms, table: Table, patterns: Patterns, prior: Prior, sums: Floats, items: Indices) -> Floats:
    additions = _add_links(terms, table, patterns, sums)
    values = np.empty(len(items), np.float32)
    for at, item in enumerate(items):
        values[at] = _affinity(item, sums[item], terms[2], prior)
    if _few(additions, sums):
        for item in _reached(terms, table, patterns, additions):
            sums[item] = 0
    else:
        for item in range(len(sums)):
            sums[item] = 0
    return values


@kernel
def read_links(sources: Indices, targets: Indices, table: Table, sums: Floats, found: Floats) -> None:
    """found[matrix, s, t] = that matrix's link from sources[s] to the distinct targets[t]."""
    starts, columns, values = table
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
