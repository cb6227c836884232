"""Fits the ranker. None of it depends on the blend, which `blend_tuning` learns afterwards."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Floats, Longs, Ratings
from penchant_models.fitting.base import Tick
from penchant_models.fitting.ranker.item_item_fit import fit_item_item
from penchant_models.kernels.history import Levels
from penchant_models.parallel import PartitionedDataset, PartitionedRatings
from penchant_models.ranking import Ranker
from penchant_models.ranking.blend import Blend
from penchant_models.retrieval.content import Content

RECENT = 1 / 8  # a trend rests on about this newest share of the ratings: less reacts sooner, and is noisier
TIMES = 200_000  # the size of the sample from which the percentiles of time are taken


def fit_ranker(data: PartitionedDataset, ratings: PartitionedRatings, tick: Tick = lambda _: None) -> Ranker:
    """A ranker of some or all of the data's ratings, with the default blend."""
    levels, traits = Levels.of(data.response.mean, data.response.deviation, data.scale.low), _traits(ratings)
    item_item, content = fit_item_item(ratings, levels, tick), Content.fit(data.item_features)
    ranker = Ranker.from_counts(ratings.item_counts)
    return replace(ranker, item_item=item_item, content=content, levels=levels, traits=traits).with_blend(Blend())


def _traits(ratings: PartitionedRatings) -> Floats:
    """For each item, three logarithms that are near 0 for a typical one.

    They are of its number of ratings, of how many of those are recent against how many would be by chance, and of the
    length of its raters' histories.
    """
    counts = np.append(ratings.item_counts, 0)
    times = np.concatenate(ratings.parts.compute(_some_times, ratings.first_rows, len(ratings) // TIMES + 1))
    percentiles = np.quantile(times, np.linspace(0, 1, 101), method="nearest")
    recent, lengths = np.sum(ratings.parts.compute(_totals, percentiles, len(counts)), axis=0)
    columns = (
        np.log((counts + 1) / (counts.mean() + 1)),
        np.log((recent + 1) / (counts * recent.sum() / len(ratings) + 1)),
        (lengths - counts * lengths.sum() / len(ratings)) / (counts + 5),
    )
    return np.stack(columns, axis=1, dtype=np.float32)


def _some_times(ratings: Ratings, first_row: int, stride: int) -> Longs:
    return ratings.times[-first_row % stride :: stride]


def _totals(ratings: Ratings, percentiles: Longs, size: int) -> NDArray[Any]:
    """For each item, the sum of its ratings' weights in a trend, and of the log lengths of their histories."""
    ranks = np.searchsorted(percentiles, np.append(percentiles, percentiles[-1]))
    recency, lengths = np.exp((ranks - ranks[-1]) / (100 * RECENT)), np.diff(ratings.offsets)
    recent = np.bincount(ratings.items, recency[np.searchsorted(percentiles, ratings.times)], size)
    return np.array([recent, np.bincount(ratings.items, np.log(lengths.clip(1)).repeat(lengths), size)])
