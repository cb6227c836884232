"""Fits the ranker. None of it depends on the mix, which `ranker_tuning` learns afterwards."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from penchant_models.data import Floats, Longs, Ratings
from penchant_models.ranker import Prior, Ranker
from penchant_models.ranking.content import Content
from penchant_models.ranking.history import Levels
from penchant_models.ranking.links import Links
from penchant_models.ranking.links_fit import fit_links
from penchant_models.ranking.mix import TRAITS, Mix
from penchant_models.spread import Corpus, Spread
from penchant_models.training import Tick

RECENT = 1 / 8  # the share of all ratings, counted from the newest, at which a rating's weight in a trend falls to 1/e
TIMES = 200_000  # a sample of so many places the others in time


def from_counts(counts: ArrayLike) -> Ranker:
    """A ranker that knows only how many ratings each item has."""
    counts = np.append(np.asarray(counts, np.float32), np.float32(0))
    size, traits = len(counts) - 1, np.zeros((len(counts), TRAITS), np.float32)
    prior = Prior.of((counts + 0.5) / (counts + 0.5).sum(), np.ones_like(counts))
    return Ranker(Links.none(size), Content.blank(size), Levels(), counts, traits, prior, Mix())


def fit(data: Corpus, ratings: Spread, tick: Tick = lambda _: None) -> Ranker:
    """A ranker of some or all of the data's ratings, with the default mix."""
    levels, traits = Levels.of(data.response, data.scale), _traits(ratings)
    links, content = fit_links(ratings, levels, tick), Content.fit(data.item_features)
    ranker = from_counts(ratings.item_counts)
    return replace(ranker, links=links, content=content, levels=levels, traits=traits).mixed(Mix())


def _traits(ratings: Spread) -> Floats:
    """For each item, three logarithms that are near 0 for a typical one.

    They are of its number of ratings, of how many of those are recent against how many would be by chance, and of the
    length of its raters' histories.
    """
    counts = np.append(ratings.item_counts, 0)
    times = np.concatenate(ratings.parts.ask(_some_times, ratings.first_rows, len(ratings) // TIMES + 1))
    percentiles = np.quantile(times, np.linspace(0, 1, 101), method="nearest")
    recent, lengths = np.sum(ratings.parts.ask(_totals, percentiles, len(counts)), axis=0)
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
