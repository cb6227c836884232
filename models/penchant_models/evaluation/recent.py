"""Describes the newest actions, so that a change in what arrives shows from one version to the next."""

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Actions, Mask
from penchant_models.data.actions import RATING, RATING_NAME
from penchant_models.parallel import PartitionedDataset
from penchant_models.ranking import Ranker
from penchant_models.report import Recent

SHARE, RARE = 0.05, 3


def describe_recent(data: PartitionedDataset, ranker: Ranker) -> Recent:
    since, names = data.actions.time_of_newest(SHARE * len(data.actions)), [RATING_NAME, *data.event_types]
    rare, rating_sum, *counts = np.sum(
        data.actions.parts.compute(_sums, since, ranker.counts < RARE, len(names)), axis=0
    ).tolist()
    (low, high), actions = data.scale, sum(counts)
    shares: dict[str, float] = {}
    for name, count in zip(names, counts, strict=True):
        shares[name] = shares.get(name, 0) + count / actions
    mean = (rating_sum / counts[RATING] - low) / (high - low or 1) if counts[RATING] else None
    return Recent(actions=round(actions), rare_share=rare / actions, mean_rating=mean, types=shares)


def _sums(actions: Actions, since: int, is_rare: Mask, types: int) -> NDArray[np.float64]:
    own = actions.where(actions.times >= since)
    return np.array([is_rare[own.items].sum(), own.values.sum(dtype=np.float64), *np.bincount(own.types, None, types)])
