"""Weighs a user's ratings by their age and their value."""

import numpy as np

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.affinity import CHANNELS, Terms
from penchant_models.kernels.lanes import kernel

SPANS = (1e6, 20.0, 5.0, 1.2)  # the ages, in ratings since, at which a weight falls to 1/e
VIEWS = 2 * len(SPANS)  # each span without and with extra weight for high ratings
ENTHUSIASM = 0.7
HIGHEST = 3.0  # a standardised rating counts up to here
NEGLIGIBLE = 1e-9
_RATIOS = np.exp(-1 / np.array(SPANS))

Levels = tuple[float, float, float, float]  # the ratings that are disliked and accepted, their mean and deviation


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
            keenness = np.exp(np.float32(ENTHUSIASM * min((values[row] - mean) / deviation, HIGHEST)))
            views[count, 0] = min((values[row] - disliked) / (accepted - disliked), 1)
            views[count, 1] = views[count, 0] * keenness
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
def profile(items: Indices, values: Floats, times: Longs, levels: Levels, shares: Floats) -> Terms:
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
