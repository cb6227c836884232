"""Turns affinities into scores, for one user or for many in one call."""

import numpy as np

from penchant_models.data import Floats, Indices, Longs, Mask
from penchant_models.kernels.affinity import Patterns, Prior, Table, strongest
from penchant_models.kernels.history import Levels, profile
from penchant_models.kernels.lanes import kernel
from penchant_models.kernels.overlap import cosines
from penchant_models.kernels.scoring import score

Exponents = tuple[float, float, float, float]  # the link's step and softness for liking, then liking and matching
LOWEST_ODDS = 30.0  # the log of the greatest odds against liking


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
    ratings: tuple[Longs, Indices, Floats, Longs],
    weighing: tuple[Levels, Floats, float],
    links: tuple[Table, Patterns, Prior],
    content: tuple[Table, Table, int],
    vectors: tuple[Floats, Floats, Floats],
    exponents: Exponents,
    sieve: tuple[Floats, Mask, Floats],
    found: tuple[Indices, Floats, Floats, Floats],
) -> None:
    """Fills a row of `found` for each user: unrated items, their scores, their raw predictions, and the ceiling.

    It passes over a user with too few items to choose from, a history beyond the rows of `shares`, or less than
    `least_kept` of it in their profile.
    """
    (offsets, rated, values, times), (trained, added, users), (sums, allowed, boost) = ratings, vectors, sieve
    (levels, shares, least_kept), (items, scores, predicted, ceilings) = weighing, found
    for user in range(len(items)):
        rows, length = slice(offsets[user], offsets[user + 1]), offsets[user + 1] - offsets[user]
        terms = profile(rated[rows], values[rows], times[rows], levels, shares)
        if length >= len(shares) or len(terms[0]) < least_kept * length:
            continue
        best, affinities = strongest(
            terms, links[0], links[1], links[2], sums, rated[rows], allowed, boost, items.shape[1]
        )
        if best[0] < 0:
            continue
        ceilings[user] = affinities[0]
        score(trained, added, best, users[user : user + 1], 0.0, predicted[user])
        discount(affinities, predicted[user], cosines(terms[0], terms[1], best, *content), exponents)
        for at in range(len(best)):
            items[user, at], scores[user, at] = best[at], affinities[at]
