"""Turns shortlists into a page, with diversity if that is asked for.

The first places are filled from a short shortlist, and later ones from ever longer ones. Which shortlist fills a place
does not depend on the page, so a longer list starts with the shorter one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices

SHORTLIST = 128  # the first one's size: more holds more of the right items, and costs time in proportion
GROWTH = 4  # of the size, from one shortlist to the next; each fills as many places as half its size
VARIED_PLACES = 200  # each costs a pass over the shortlist, so diversity stops after this many
VARIETY = 4.0  # at diversity 1, a twin of an earlier item keeps e^-4 of its score; more favours variety over relevance


class Shortlist(NamedTuple):
    items: Indices
    scores: Floats  # not negative


Similarity = Callable[[Indices], Callable[[int], Floats]]  # given items, how like one other item each is, from 0 to 1


def top_k(shortlist: Callable[[int], Shortlist], end: int, size: int = SHORTLIST) -> Shortlist:
    """The first `end` places. A score is lowered to that of the place before it, if a later shortlist has more."""
    found = shortlist(size)
    if end <= size // 2 or len(found.items) < size:
        return best(found, end)
    placed = best(found, size // 2)
    while len(placed.items) < end:
        size *= GROWTH
        items, scores = shortlist(size)
        rest, complete = ~np.isin(items, placed.items), len(items) < size
        more = best(
            Shortlist(items[rest], scores[rest]), (end if complete else min(end, size // 2)) - len(placed.items)
        )
        lowered = more.scores.clip(max=placed.scores[-1])
        placed = Shortlist(np.concatenate((placed.items, more.items)), np.concatenate((placed.scores, lowered)))
        if complete:
            break
    return placed


def best(found: Shortlist, count: int) -> Shortlist:
    """Ties go to the lower position."""
    items, scores = found
    if 0 < 20 * count < len(items):
        near = scores >= np.partition(scores, -count)[-count]
        items, scores = items[near], scores[near]
    order = np.lexsort((items, -scores))[:count]
    return Shortlist(items[order], scores[order])


def varied(found: Shortlist, end: int, diversity: float, similarity: Similarity) -> Shortlist:
    """Maximal marginal relevance (Carbonell and Goldstein 1998), with a factor in place of a difference.

    Places fill in turn, and a score is multiplied by exp(−VARIETY × diversity × its greatest similarity to a pick).
    """
    by_position = np.argsort(found.items)
    items, scores = found.items[by_position], found.scores[by_position]
    like, final, waiting = similarity(items), scores.copy(), np.ones(len(items), bool)
    for _ in range(min(end, len(items), VARIED_PLACES)):
        pick = np.argmax(np.where(waiting, final, -1))
        waiting[pick] = False
        np.minimum(final, scores * np.exp(-VARIETY * diversity * like(items[pick])), out=final, where=waiting)
    return Shortlist(items, final)
