"""Weighs a user's ratings by their age and their value."""

from typing import NamedTuple, Self

import numpy as np

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.affinity import CHANNELS
from penchant_models.kernels.jit import kernel

SPANS = (1e6, 20.0, 5.0, 1.2)  # the ages, in ratings since, at which a weight falls to 1/e
VIEWS = 2 * len(SPANS)  # each span without and with extra weight for high ratings
ENTHUSIASM = 0.7  # more lets a user's favourites outweigh the rest of their history
HIGHEST = 3.0  # a standardised rating counts up to here
NEGLIGIBLE = 1e-9
_RATIOS = np.exp(-1 / np.array(SPANS))


# Where a rating stops being a sign of interest, and where it is a full one: shares of the way from the mean rating down
# to the bottom of the scale. Larger shares keep more of a history, and let more poor ratings pull in their neighbours.
DISLIKED, ACCEPTED = 0.6, 0.2


class Levels(NamedTuple):
    """Where the training ratings lie on their scale."""

    disliked: float = -2e30  # a rating up to here is no sign of interest
    accepted: float = -1e30  # one from here up is a full one
    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def of(cls, mean: float, deviation: float, lowest: float) -> Self:
        depth = max(mean - lowest, deviation)
        return cls(mean - DISLIKED * depth, mean - ACCEPTED * depth, mean, deviation)


@kernel
def weigh(items: Indices, values: Floats, times: Longs, levels: Levels) -> tuple[Indices, Floats]:
    """The known items that were not disliked, newest first, and the weight of each in each view.

    A weight is acceptance × exp(−age / span), and in every second view also × exp(ENTHUSIASM z) of the standardised
    rating. Acceptance rises from 0 at `disliked` to 1 at `accepted`. Ratings of one time share their ages' mean.
    """
    disliked, accepted, mean, deviation = levels
    kept, views = np.empty(len(items), np.int32), np.empty((len(items), VIEWS), np.float32)
    fading, sums = np.ones(len(SPANS)), np.zeros(len(SPANS))
    count = weighed = 0
    for row in range(len(items) - 1, -1, -1):
        if items[row] >= 0 and values[row] > disliked:
            kept[count] = items[row]
            enthusiasm = np.exp(np.float32(ENTHUSIASM * min((values[row] - mean) / deviation, HIGHEST)))
            views[count, 0] = min((values[row] - disliked) / (accepted - disliked), 1)
            views[count, 1] = views[count, 0] * enthusiasm
            count += 1
            for span in range(len(SPANS)):
                sums[span] += fading[span]
                fading[span] *= _RATIOS[span] if fading[span] > NEGLIGIBLE else 0
        if row == 0 or times[row - 1] != times[row]:
            for at in range(weighed, count):
                plain, keen = views[at, 0] / (count - weighed), views[at, 1] / (count - weighed)
                for span in range(len(SPANS)):
                    views[at, 2 * span], views[at, 2 * span + 1] = plain * sums[span], keen * sums[span]
            for span in range(len(SPANS)):
                sums[span] = 0
            weighed = count
    return kept[:count], views[:count]


@kernel
def profile(
    items: Indices, values: Floats, times: Longs, levels: Levels, shares: Floats
) -> tuple[Indices, Floats, float]:
    """Mixes the views into one weight for each channel. `shares` has a row for each length of history."""
    kept, views = weigh(items, values, times, levels)
    row, weights = shares[min(len(kept), len(shares) - 1)], np.zeros((len(kept), CHANNELS), np.float32)
    for term in range(len(kept)):
        for channel in range(CHANNELS):
            weight = np.float32(0)
            for view in range(VIEWS):
                weight += row[channel * VIEWS + view] * views[term, view]
            weights[term, channel] = weight
    return kept, weights, np.float64(row[-1])
