"""Weighs a user's ratings by their age and their value."""

import numpy as np

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.lanes import kernel

SPANS = (1e6, 20.0, 5.0, 1.2)  # the ages, in ratings since, at which a weight falls to 1/e
VIEWS = 2 * len(SPANS)  # each span with and without extra weight for high ratings
ENTHUSIASM = 0.7
DISLIKED, ACCEPTED = 0.4, 0.8  # on the way from the bottom of the scale to the mean rating


@kernel
def weigh(
    items: Indices, values: Floats, times: Longs, low: float, mean: float, deviation: float
) -> tuple[Indices, Floats]:
    """The known items that were not disliked, newest first, and the weight of each in each view.

    A weight is acceptance × exp(−age / span), and in every second view also × exp(ENTHUSIASM z) of the standardised
    rating. Acceptance rises from 0 at DISLIKED to 1 at ACCEPTED. Ratings of one time share the mean over their ages.
    """
    kept, views = np.empty(len(items), np.int32), np.empty((len(items), VIEWS), np.float32)
    fading, shares = np.ones(len(SPANS)), np.zeros(len(SPANS))
    ratios = [np.exp(-1 / span) for span in SPANS]
    count = weighed = 0
    for row in range(len(items) - 1, -1, -1):
        height = (values[row] - low) / (mean - low) if mean > low else 1.0
        if items[row] >= 0 and height > DISLIKED:
            kept[count] = items[row]
            views[count, 0] = min((height - DISLIKED) / (ACCEPTED - DISLIKED), 1)
            views[count, 1] = views[count, 0] * np.exp(
                np.float32(ENTHUSIASM * min((values[row] - mean) / deviation, 3))
            )
            count += 1
            for span in range(len(SPANS)):
                shares[span] += fading[span]
                fading[span] *= ratios[span] if fading[span] * ratios[span] > 1e-9 else 0
        if row == 0 or times[row - 1] != times[row]:
            for at in range(weighed, count):
                plain, keen = views[at, 0], views[at, 1]
                for span in range(len(SPANS)):
                    share = shares[span] / (count - weighed)
                    views[at, 2 * span], views[at, 2 * span + 1] = plain * share, keen * share
            shares[:] = 0
            weighed = count
    return kept[:count], views[:count]
