"""Turns affinities into scores, for one user or for many in one call."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.kernels.affinity import FilterArrays, Profile, Tables, top_affinities
from penchant_models.kernels.cosine import FeatureRows, cosines
from penchant_models.kernels.folding import ModelArrays, RatingArrays
from penchant_models.kernels.history import Levels, profile
from penchant_models.kernels.jit import kernel
from penchant_models.kernels.scoring import score

LOWEST_ODDS = 30.0  # the log of the greatest odds against liking
AVERSE = 0.4  # the share of dislikes above which they push their neighbours down; lower lets a few bad ratings do it


class Exponents(NamedTuple):
    like_step: float  # of the `Link`
    like_softness: float
    liking: float  # of the `Blend`
    matching: float


class ScorerArrays(NamedTuple):
    """What scoring needs of a ranker and a rating model."""

    levels: Levels
    shares: Floats
    tables: Tables
    features: FeatureRows
    model: ModelArrays
    exponents: Exponents


class Shortlists(NamedTuple):
    """A row for each user."""

    items: Indices
    scores: Floats
    predicted: Floats  # the rating model's raw scores
    bounds: Floats  # no item that is left out scores higher


@kernel
def discount(affinities: Floats, predicted: Floats, matches: Floats, exponents: Exponents) -> None:
    """Multiplies by P(likes)^liking, given the rating model's raw scores, and by exp(matching (match − 1)), if any."""
    step, softness, liking, matching = exponents
    for at in range(len(affinities)):
        power = -liking * np.log1p(np.exp(np.float32(min((step - predicted[at]) / softness, LOWEST_ODDS))))
        if len(matches):
            power += matching * (matches[at] - 1)
        affinities[at] *= np.exp(np.float32(power))


@kernel
def shortlist_each(
    ratings: RatingArrays,
    users: Floats,
    scorer: ScorerArrays,
    item_filter: FilterArrays,
    sums: Floats,
    found: Shortlists,
) -> None:
    """Fills a row of `found` with unrated items for each of the folded-in `users`.

    It passes over a user with too few items to choose from, a history beyond the rows of `shares`, or mostly dislikes.
    """
    (offsets, rated, values, times, _), (items, scores, predicted, bounds) = ratings, found
    for user in range(len(items)):
        rows, length = slice(offsets[user], offsets[user + 1]), offsets[user + 1] - offsets[user]
        own = Profile(*profile(rated[rows], values[rows], times[rows], scorer.levels, scorer.shares))
        if length >= len(scorer.shares) or len(own.items) < (1 - AVERSE) * length:
            continue
        unrated = FilterArrays(rated[rows], item_filter.allowed, item_filter.boost)
        best, affinities = top_affinities(own, scorer.tables, unrated, sums, items.shape[1])
        if best[0] < 0:
            continue
        bounds[user] = affinities[0]
        score(scorer.model.vectors, scorer.model.added, best, users[user : user + 1], 0.0, predicted[user])
        discount(affinities, predicted[user], cosines(own.items, own.weights, best, scorer.features), scorer.exponents)
        for at in range(len(best)):
            items[user, at], scores[user, at] = best[at], affinities[at]
