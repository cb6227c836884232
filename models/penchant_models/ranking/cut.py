"""Cuts an exact page out of a ranking, having scored as little of the catalogue as it can."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.ranking.query import Query

EVERYTHING = -1.0  # the ceiling of a shortlist that leaves nothing out
VARIED_PLACES = 200
VARIETY = 4.0


class Shortlist(NamedTuple):
    items: Indices
    scores: Floats  # not negative
    ceiling: float = EVERYTHING  # no item that is left out scores higher


Likeness = Callable[[Indices], Callable[[int], Floats]]  # given items, how like one other item each is, from 0 to 1


def first_count(query: Query) -> int:
    return (2 * (query.offset + query.n) + 20) * (8 if query.diversity else 1)


def cut(shortlist: Callable[[int], Shortlist], query: Query, likeness: Likeness | None = None) -> Shortlist:
    """Asks for ever longer shortlists, until the page ends above the ceiling. Ties go to the lower position."""
    end, count = query.offset + query.n, first_count(query)
    while True:
        items, scores, ceiling = shortlist(count)
        if query.diversity and likeness:
            items, scores = _varied(items, scores, end, query.diversity, likeness)
        order = _best(items, scores, end)
        if ceiling < 0 or end == 0 or (len(order) == end and scores[order[-1]] > ceiling):
            page = order[query.offset :]
            return Shortlist(items[page], scores[page])
        count *= 4


def _best(items: Indices, scores: Floats, count: int) -> np.typing.NDArray[np.intp]:
    if 0 < 20 * count < len(items):
        near = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
        return near[np.lexsort((items[near], -scores[near]))[:count]]
    return np.lexsort((items, -scores))[:count]


def _varied(items: Indices, scores: Floats, end: int, diversity: float, likeness: Likeness) -> tuple[Indices, Floats]:
    """Fills the places in turn. A score is multiplied by exp(−VARIETY × diversity × its greatest likeness to a pick).

    Scores only fall, so the picks are in descending order of their final scores, and a longer list starts with the
    shorter one. Picks after the first VARIED_PLACES lower no others.
    """
    by_position = np.argsort(items)
    items, scores = items[by_position], scores[by_position]
    like, final, waiting = likeness(items), scores.copy(), np.ones(len(items), bool)
    for _ in range(min(end, len(items), VARIED_PLACES)):
        pick = np.argmax(np.where(waiting, final, -1))
        waiting[pick] = False
        np.minimum(final, scores * np.exp(-VARIETY * diversity * like(items[pick])), out=final, where=waiting)
    return items, final
