"""Fits the ranker. None of it depends on the mix, which `ranker_tuning` learns afterwards."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data import Dataset, Floats, Ratings
from penchant_models.ranker import Prior, Ranker
from penchant_models.ranking.content import Content
from penchant_models.ranking.history import Levels
from penchant_models.ranking.links import Links
from penchant_models.ranking.links_fit import fit_links
from penchant_models.ranking.mix import TRAITS, Mix

RECENT = 1 / 8  # the share of all ratings, counted from the newest, at which a rating's weight in a trend falls to 1/e


def from_counts(counts: ArrayLike) -> Ranker:
    """A ranker that knows only how many ratings each item has."""
    counts = np.append(np.asarray(counts, np.float32), np.float32(0))
    size, traits = len(counts) - 1, np.zeros((len(counts), TRAITS), np.float32)
    prior = Prior.of((counts + 0.5) / (counts + 0.5).sum(), np.ones_like(counts))
    return Ranker(Links.none(size), Content.blank(size), Levels(), counts, traits, prior, Mix())


def fit(data: Dataset, like: Ranker | None = None) -> Ranker:
    """A ranker with the mix that `like` was tuned to, or the default one."""
    ratings, size, levels = data.ratings, len(data.items), Levels.of(data)
    ranker = from_counts(np.bincount(ratings.items, minlength=size))
    links, content = fit_links(ratings, size, levels), Content.fit(data.item_features)
    ranker = replace(ranker, links=links, content=content, levels=levels, traits=_traits(ratings, size))
    return ranker.mixed(like.settings if like else Mix())


def _traits(ratings: Ratings, size: int) -> Floats:
    """For each item, three logarithms that are near 0 for a typical one.

    They are of its number of ratings, of how many of those are recent against how many would be by chance, and of the
    length of its raters' histories.
    """

    def total(weights: ArrayLike | None = None) -> Floats:
        return np.bincount(ratings.items, weights, size + 1).astype(np.float32)

    counts = total()
    times = np.quantile(ratings.times, np.linspace(0, 1, 101), method="nearest")
    recency = np.exp(np.searchsorted(times, ratings.times) / (100 * RECENT))
    recency /= recency.max()
    lengths = np.diff(ratings.offsets)
    log_lengths = np.log(lengths.clip(1)).repeat(lengths)
    columns = (
        np.log((counts + 1) / (counts.mean() + 1)),
        np.log((total(recency) + 1) / (counts * recency.mean() + 1)),
        total(log_lengths - log_lengths.mean()) / (counts + 5),
    )
    return np.stack(columns, axis=1, dtype=np.float32)
