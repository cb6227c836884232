"""Exact top-k: finds a page of a ranking while scoring as little of the catalogue as it can. Also diversity."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.ranking.query import Query

EVERYTHING = -1.0  # the bound of a shortlist that leaves nothing out
VARIED_PLACES = 200  # each costs a pass over the shortlist, so diversity stops after this many
VARIETY = 4.0  # at diversity 1, a twin of an earlier item keeps e^-4 of its score; more favours variety over relevance


class Shortlist(NamedTuple):
    items: Indices
    scores: Floats  # not negative
    bound: float = EVERYTHING  # no item that is left out scores higher


Similarity = Callable[[Indices], Callable[[int], Floats]]  # given items, how like one other item each is, from 0 to 1


def first_count(query: Query) -> int:
    return (2 * (query.offset + query.n) + 20) * (8 if query.diversity else 1)


def top_k(shortlist: Callable[[int], Shortlist], query: Query, similarity: Similarity | None = None) -> Shortlist:
    """Asks for ever longer shortlists, until the page's last score beats the bound. Ties go to the lower position."""
    end, count = query.offset + query.n, first_count(query)
    while True:
        items, scores, bound = shortlist(count)
        if query.diversity and similarity:
            items, scores = _varied(items, scores, end, query.diversity, similarity)
        order = _best(items, scores, end)
        if bound < 0 or end == 0 or (len(order) == end and scores[order[-1]] > bound):
            page = order[query.offset :]
            return Shortlist(items[page], scores[page])
        count *= 4


def _best(items: Indices, scores: Floats, count: int) -> np.typing.NDArray[np.intp]:
    if 0 < 20 * count < len(items):
        near = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
        return near[np.lexsort((items[near], -scores[near]))[:count]]
    return np.lexsort((items, -scores))[:count]


def _varied(
    items: Indices, scores: Floats, end: int, diversity: float, similarity: Similarity
) -> tuple[Indices, Floats]:
    """Maximal marginal relevance (Carbonell and Goldstein 1998), with a factor in place of a difference.

    Places fill in turn, and a score is multiplied by exp(−VARIETY × diversity × its greatest similarity to a pick).
    Scores only fall, so a longer list starts with the shorter one.
    """
    by_position = np.argsort(items)
    items, scores = items[by_position], scores[by_position]
    like, final, waiting = similarity(items), scores.copy(), np.ones(len(items), bool)
    for _ in range(min(end, len(items), VARIED_PLACES)):
        pick = np.argmax(np.where(waiting, final, -1))
        waiting[pick] = False
        np.minimum(final, scores * np.exp(-VARIETY * diversity * like(items[pick])), out=final, where=waiting)
    return items, final
