"""Scores candidates, for one user or for many in one call."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices, Longs, Mask
from penchant_models.data.actions import Types
from penchant_models.kernels.history import LONGEST
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.network import LEVEL, SURGING, TILE, Weights, fill_logits
from penchant_models.kernels.scoring import score
from penchant_models.kernels.selection import FilterArrays
from penchant_models.kernels.shortlists import candidates
from penchant_models.kernels.signals import BY_CONTENT, LIKES, SURGE, UNSEEN, Candidates, Tables
from penchant_models.kernels.simd import aligned_empty
from penchant_models.kernels.trends import Counts

LOWEST_ODDS = 30.0  # the log of the greatest odds against liking
EXTREME = 40.0  # the furthest that a logit goes from 0, which keeps a boosted score finite and positive


class Likes(NamedTuple):
    """What P(likes) needs of a rating model. With a softness of 0 the model has no say."""

    vectors: Floats
    added: Floats
    step: float
    softness: float


class Users(NamedTuple):
    """User u owns `offsets[0, u]:offsets[0, u + 1]` of the actions, and likewise by the second row of `skip`."""

    offsets: Longs
    actions: tuple[Indices, Types, Floats, Longs]
    skip: Indices
    vectors: Floats  # of the rating model


@kernel
def fill_likes(found: Candidates, likes: Likes, user: Floats, offset: float) -> None:
    """Writes log P(likes) into the candidates' terms."""
    if likes.softness:
        terms = found.terms[LIKES]
        score(likes.vectors, likes.added, found.items, user, offset, terms)
        for at, predicted in enumerate(terms):
            terms[at] = -np.log1p(np.exp(np.float32(min((likes.step - predicted) / likes.softness, LOWEST_ODDS))))


@kernel
def scores_of(found: Candidates, weights: Weights, power: float, actions: int) -> Floats:
    """chance^power × (1 + actions), with the chance as `ranking.scoring` gives it."""
    scores, tile = np.empty(len(found.items), np.float32), aligned_empty(*TILE)
    fill_logits(found.signals, found.terms, weights, (tile[:0], tile), scores)
    for at, surge in enumerate(found.terms[SURGE]):
        least = np.log(weights.terms[SURGING] * surge) if surge > 0 else -EXTREME
        if found.terms[BY_CONTENT, at] > 0:
            least = max(least, np.log(found.terms[BY_CONTENT, at]) / power + weights.terms[LEVEL])
        logit = least if found.terms[UNSEEN, at] else max(scores[at], least)
        scores[at] = np.exp(np.float32(power * min(logit, EXTREME))) * (1 + min(actions, LONGEST))
    return scores


@inline
def _insert(items: Indices, scores: Floats, item: int, value: float) -> None:
    """Into a list in falling order, if it earns a place. Ties go to the lower position."""
    at = len(items)
    while at and (value > scores[at - 1] or (value == scores[at - 1] and item < items[at - 1])):
        if at < len(items):
            items[at], scores[at] = items[at - 1], scores[at - 1]
        at -= 1
    if at < len(items):
        items[at], scores[at] = item, value


@kernel
def top_each(
    users: Users,
    sources: tuple[Tables, Counts, FilterArrays, int],
    scorer: tuple[Likes, Weights, float],
    scratch: tuple[Indices, Mask],
    pages: tuple[Indices, Floats, Floats],
) -> None:
    """Fills each user's row of `pages` from a shortlist of that size: items, scores, and the rating model's scores.

    Items and scores start at −1, and stay so in the places that a short list leaves.
    """
    (tables, counts, shared, size), (likes, weights, power), (best, scores, predicted) = sources, scorer, pages
    items, types, values, times = users.actions
    for user in range(len(best)):
        rows, vector = slice(users.offsets[0, user], users.offsets[0, user + 1]), users.vectors[user : user + 1]
        skip = users.skip[users.offsets[1, user] : users.offsets[1, user + 1]]
        wanted = skip[:0], size, FilterArrays(skip, shared.allowed, shared.boost, shared.most_boost), True
        found = candidates((items[rows], types[rows], values[rows], times[rows]), tables, counts, wanted, scratch)
        fill_likes(found, likes, vector, 0.0)
        own, page, page_scores = scores_of(found, weights, power, rows.stop - rows.start), best[user], scores[user]
        for at, item in enumerate(found.items):
            _insert(page, page_scores, item, own[at] * shared.boost[item] if len(shared.boost) else own[at])
        if len(likes.added):
            score(likes.vectors, likes.added, page, vector, 0.0, predicted[user])
