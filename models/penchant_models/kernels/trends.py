"""Live counts of actions on each item, which fade with later actions or with time.

A count c at the clock's reading t is stored as log c + t / span (forward decay; Cormode et al. 2009). Stored values
then only ever rise, and keep their order as the clock runs, so an action costs only its own item.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Indices, Longs
from penchant_models.data.actions import DAY
from penchant_models.kernels.jit import inline, kernel

Doubles = NDArray[np.float64]

# The first spans are in actions of the whole site, and so suit any rate. The others are half a window of time,
# so that a counted action is on average as old as in a plain window.
PACED = (30, 300, 3000, 30_000)
WINDOWS = {"hour": DAY // 24, "day": DAY, "week": 7 * DAY}
SPANS = np.array([*PACED, *(window / 2 for window in WINDOWS.values())])
LATE = DAY  # an action this much older than the newest is a backfill, and counts only by its own time
BLOCK = 64  # items that share a peak
NOTHING = -1e30  # the logarithm of 0; fast maths assumes that there are no infinities
ACTIONS, TIME = range(2)


class Counts(NamedTuple):
    logs: Doubles  # spans × items
    peaks: Doubles  # spans × blocks: the highest of each block, which lets a search skip most of them
    totals: Doubles  # of each span
    first: Longs  # the time of each item's first action, or 0
    clock: Longs  # the actions so far, and the time of the newest


@inline
def reading(counts: Counts, span: int) -> float:
    """What to take from a stored value of the span to get the logarithm of the count."""
    return counts.clock[ACTIONS if span < len(PACED) else TIME] / SPANS[span]  # type: ignore[no-any-return]


@inline
def _added(stored: float, value: float) -> float:
    high, low = max(stored, value), min(stored, value)
    return high + np.log1p(np.exp(low - high)) if low - high > -20 else high


@kernel
def count(counts: Counts, items: Indices, times: Longs) -> None:
    """Adds actions, oldest first. Those of one time share the weight that they would have in turn."""
    logs, peaks, totals, first, clock = counts
    start = 0
    while start < len(items):
        end, time = start + 1, times[start]
        while end < len(items) and times[end] == time:
            end += 1
        late, tied = time < clock[TIME] - LATE, end - start
        clock[ACTIONS], clock[TIME] = clock[ACTIONS] + (0 if late else tied), max(clock[TIME], time)
        for span in range(len(PACED) if late else 0, len(SPANS)):
            value = time / SPANS[span]
            if span < len(PACED):
                value = reading(counts, span) + np.log(-np.expm1(-tied / SPANS[span]) * SPANS[span] / tied)
            totals[span] = _added(totals[span], value + np.log(tied))
            for item in items[start:end]:
                logs[span, item] = _added(logs[span, item], value)
                peaks[span, item // BLOCK] = max(peaks[span, item // BLOCK], logs[span, item])
        for item in items[start:end]:
            first[item] = min(first[item], time) if first[item] else time
        start = end
