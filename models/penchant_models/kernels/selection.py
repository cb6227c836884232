"""Fills a shortlist: each source adds its best items that pass the filter and are not there yet."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices, Mask
from penchant_models.kernels.heap import replace_least
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.trends import BLOCK, NOTHING, Doubles


class FilterArrays(NamedTuple):
    """An `ItemFilter` as kernels take it. An empty `allowed` or `boost` stands for none."""

    skip: Indices
    allowed: Mask
    boost: Floats
    most_boost: float


class Selection(NamedTuple):
    items: Indices  # those chosen, and after them the heap of the source whose turn it is
    values: Floats  # of that heap
    taken: Mask  # for each item of the catalogue: whether it is chosen or skipped
    item_filter: FilterArrays


@inline
def mark(taken: Mask, items: Indices, value: bool) -> None:
    for item in items:
        if 0 <= item < len(taken):
            taken[item] = value


@inline
def _passes(selection: Selection, item: int) -> bool:
    allowed = selection.item_filter.allowed
    return not selection.taken[item] and (len(allowed) == 0 or allowed[item])


@inline
def _take(selection: Selection, count: int, best: Indices) -> int:
    for item in best:
        if item >= 0:
            selection.items[count], selection.taken[item], count = item, True, count + 1
    return count


@inline
def take_best(selection: Selection, count: int, quota: int, items: Indices, offered: Floats) -> int:
    """Adds at most `quota` of the items to the `count` chosen ones, by their positive values. Returns the new count."""
    best, values = selection.items[count : count + quota], selection.values[:quota]
    most_boost, boost = np.float32(selection.item_filter.most_boost), selection.item_filter.boost
    for at in range(quota):
        best[at], values[at] = -1, 0
    for at in range(len(offered) if quota else 0):
        if offered[at] * most_boost > values[0] and _passes(selection, items[at]):
            value = offered[at] * boost[items[at]] if len(boost) else offered[at]
            if value > values[0]:
                replace_least(best, values, items[at], value)
    return _take(selection, count, best)


@inline
def take_counted(
    selection: Selection, count: int, quota: int, counts: tuple[Doubles, Doubles, float], least: float
) -> int:
    """`take_best` among all the items, by counts above `least`. `counts` has logarithms, their peaks, and an offset."""
    (logs, peaks, offset), boost = counts, selection.item_filter.boost
    best, values = selection.items[count : count + quota], selection.values[:quota]
    for at in range(quota):
        best[at], values[at] = -1, NOTHING
    most_boost, bar = np.log(selection.item_filter.most_boost), np.log(least) + offset
    for block in range(len(peaks) if quota else 0):
        if peaks[block] > bar:
            for item in range(block * BLOCK, min((block + 1) * BLOCK, len(logs), len(selection.taken))):
                if logs[item] > bar and _passes(selection, item):
                    value = logs[item] - offset + (np.log(boost[item]) if len(boost) else 0)
                    if np.float32(value) > values[0]:
                        replace_least(best, values, item, value)
                        bar = max(bar, values[0] + offset - most_boost)
    return _take(selection, count, best)


@kernel
def most_counted(
    counts: tuple[Doubles, Doubles, float], least: float, item_filter: FilterArrays, taken: Mask, size: int
) -> Indices:
    """`take_counted` for a list that has no other source. `taken` is all false, and is left so."""
    selection = Selection(np.empty(size, np.int32), np.empty(size, np.float32), taken, item_filter)
    mark(taken, item_filter.skip, True)
    items = selection.items[: take_counted(selection, 0, size, counts, least)]
    mark(taken, item_filter.skip, False)
    mark(taken, items, False)
    return items
