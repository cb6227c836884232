"""Finds the items whose content is nearest to a pool's, from the rows that have each term.

A term has two lists of postings: the rows with users, the most popular last, and the new rows, the newest last. A
search reads them from the end, for as long as its budget lasts. Having an embedding counts as one more term.
"""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices, Longs, Mask
from penchant_models.kernels.cosine import (
    IN_LISTS,
    LONGEST_ROW,
    ContentArrays,
    Pool,
    bucket_of,
    cosine,
    embedding_product,
    pooled,
)
from penchant_models.kernels.hashing import slot_of, table_size
from penchant_models.kernels.heap import replace_least
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.selection import FilterArrays
from penchant_models.kernels.text import MOST_WEIGHT, WEIGHT_BITS

KNOWN, NEW = range(2)  # the rows of `ContentArrays.spans`
POSTED = 48  # of a row's heaviest terms: more finds weaker likenesses, and takes more memory
SHIFT = 6  # a posting is a row, and below it the term's weight in so many bits
LENGTH_BITS = 26  # a span is a list's start, and below it its length, so that one write changes both
LEVELS = 256  # of weight, among which a row's terms are sorted
PATIENCE = 16  # a search reads at most this many times its budget of postings that a filter refuses
CROWD = 200  # items of its age or younger that halve a new item's prior: more shows more of a large batch
LEAST_PRIOR = 0.02


class Search(NamedTuple):
    rows: int  # IN_LISTS or NOW
    first: int  # KNOWN or NEW: the postings to start with
    last: int  # and to end with
    postings: int  # to read, in each of those
    vectors: int  # embeddings to compare, likewise
    keep: int  # matches
    by_prior: bool = False  # whether new items count by their priors, and those below LEAST_PRIOR not at all


class Lookup(NamedTuple):
    content: ContentArrays
    pool: Pool
    search: Search
    item_filter: FilterArrays  # whose `skip` is not read
    taken: Mask  # marks items to leave out, or is empty


class Sums(NamedTuple):
    """A hash table of the rows that a search has met, by their numbers plus 1."""

    keys: Indices
    products: Floats
    appeals: Floats
    slots: Indices  # how many are in use, and then which


@inline
def fame(content: ContentArrays, row: int) -> float:
    """The eighth root of the users: among nearly equal matches, well-known items are preferred."""
    return np.sqrt(np.sqrt(np.sqrt(1 + content.users[row])))  # type: ignore[no-any-return]


@inline
def prior(content: ContentArrays, item: int) -> float:
    """How likely anybody is to want a new item. One of a few that came today is likelier than one of a huge import."""
    return CROWD / (CROWD + content.counts[0] - content.elders[item])  # type: ignore[no-any-return]


@inline
def _list_of(content: ContentArrays, term: int) -> int:
    return term & (content.spans.shape[1] - 2)  # type: ignore[no-any-return]


@inline
def _sort_roughly(weights: Floats, places: Indices, order: Indices) -> None:
    """A counting sort into falling order, in the first row of `order`. It takes close weights for equal."""
    most = np.float32(1e-9)
    for weight in weights:
        most = max(most, weight)
    for at in range(len(places)):
        places[at] = 0
    for at, weight in enumerate(weights):
        order[1, at] = int((most - weight) / most * (LEVELS - 2))
        places[order[1, at] + 1] += 1
    for at in range(LEVELS):
        places[at + 1] += places[at]
    for at, level in enumerate(order[1, : len(weights)]):
        order[0, places[level]], places[level] = at, places[level] + 1


@kernel
def write_rows(content: ContentArrays, first: int, starts: Longs, entries: Indices, worths: Floats) -> None:
    """Fills the rows from `first` on with the documents' terms. Their embeddings must be there, of unit length."""
    weights = np.empty(max(np.diff(starts).max(), 1), np.float32)
    order, places = np.empty((2, len(weights)), np.int32), np.empty(LEVELS + 1, np.int32)
    for document in range(len(starts) - 1):
        own, row, square = entries[starts[document] : starts[document + 1]], first + document, 0.0
        for at, entry in enumerate(own):
            weights[at] = (entry & MOST_WEIGHT) * worths[(entry >> WEIGHT_BITS) & (len(worths) - 1)]
        _sort_roughly(weights[: len(own)], places, order)
        heaviest, share = order[0, : min(len(own), LONGEST_ROW)], 1.0
        for at in heaviest:
            square += weights[at] ** 2
        if len(own) and content.scales[row]:
            share = 0.5**0.5
            content.scales[row] *= share
        for place, at in enumerate(heaviest):
            weight = int(0.5 + weights[at] * share * MOST_WEIGHT / np.sqrt(square))
            content.terms[content.starts[row] + place] = own[at] & ~MOST_WEIGHT | weight
        content.starts[row + 1] = content.starts[row] + len(heaviest)


@kernel
def post(content: ContentArrays, rows: Indices, sizes: Indices, used: int) -> int:
    """Adds the rows to their terms' lists, and gives the new end of the postings in use.

    `sizes` has each list's room, and then its length once these rows are in. A list that outgrows its room moves to the
    end, with twice the room or more, so all the moves take less than four times the postings' own space.
    """
    for writing in range(2):
        for row in rows:
            kind, start = KNOWN if content.users[row] else NEW, content.starts[row]
            for at in range(-1 if content.scales[row] else 0, min(content.starts[row + 1] - start, POSTED)):
                entry = content.terms[start + at] if at >= 0 else 0
                term = _list_of(content, entry >> WEIGHT_BITS) if at >= 0 else content.spans.shape[1] - 1
                if not writing:
                    sizes[kind, term, 1] += 1
                    continue
                place, length = divmod(content.spans[kind, term], 2**LENGTH_BITS)
                if sizes[kind, term, 1] > sizes[kind, term, 0]:
                    for moved in range(length):
                        content.postings[used + moved] = content.postings[place + moved]
                    sizes[kind, term, 0] = max(sizes[kind, term, 1], 2 * sizes[kind, term, 0])
                    place, used = used, used + sizes[kind, term, 0]
                content.postings[place + length] = row << SHIFT | (entry & MOST_WEIGHT) >> (WEIGHT_BITS - SHIFT)
                content.spans[kind, term] = place << LENGTH_BITS | length + 1
    return used


@inline
def _postings(content: ContentArrays, kind: int, term: int) -> tuple[int, int]:
    place, length = divmod(content.spans[kind, term], 2**LENGTH_BITS)
    return place, place + length


@inline
def _appeal(lookup: Lookup, row: int) -> float:
    """What a match with the row is multiplied by: −1 if the row is out of date, and 0 if its item is not wanted."""
    content, _, search, item_filter, taken = lookup
    item = content.owners[row]
    if content.rows[search.rows, item] != row:
        return -1
    if (len(taken) and taken[item]) or (len(item_filter.allowed) and not item_filter.allowed[item]):
        return 0
    factor = item_filter.boost[item] if len(item_filter.boost) else 1
    if search.by_prior:
        return factor * prior(content, item) if prior(content, item) >= LEAST_PRIOR else 0
    return factor


@inline
def _scan_embeddings(lookup: Lookup, kind: int, rows: Indices, values: Floats) -> None:
    """Keeps the best rows in that heap."""
    start, end = _postings(lookup.content, kind, lookup.content.spans.shape[1] - 1)
    left = lookup.search.vectors * PATIENCE
    while end > start and left > 0:
        end -= 1
        row = lookup.content.postings[end] >> SHIFT
        appeal = _appeal(lookup, row)
        left -= PATIENCE if appeal > 0 else int(appeal == 0)
        value = appeal * embedding_product(lookup.pool, lookup.content, row) if appeal > 0 else 0.0
        if value > values[0]:
            replace_least(rows, values, row, value)


@inline
def _accumulate(lookup: Lookup, sums: Sums, row: int, product: float) -> int:
    """Adds to the row's product with the pool, if it is wanted. Gives what that takes from a budget."""
    at = slot_of(sums.keys, row + 1)
    if sums.keys[at] == 0:
        appeal = _appeal(lookup, row)
        if appeal <= 0:
            return int(appeal == 0)
        if sums.slots[0] == len(sums.slots) - 1:
            return PATIENCE
        sums.slots[0] += 1
        sums.keys[at], sums.products[at], sums.appeals[at], sums.slots[sums.slots[0]] = row + 1, 0, appeal, at
    sums.products[at] += product
    return PATIENCE


@inline
def _read_postings(lookup: Lookup, kind: int, terms: Indices, sums: Sums) -> None:
    """Each of these terms of the pool gets an even share of what is left of the budget."""
    content, pool, budget = lookup.content, lookup.pool, lookup.search.postings * PATIENCE
    for turn in range(len(terms)):
        start, end = _postings(content, kind, _list_of(content, terms[turn]))
        left = share = budget // (len(terms) - turn)
        own = pool.weights[bucket_of(pool, terms[turn])]
        while end > start and left >= PATIENCE:
            end -= 1
            weight = ((content.postings[end] & 2**SHIFT - 1) + 0.5) / 2**SHIFT
            left -= _accumulate(lookup, sums, content.postings[end] >> SHIFT, own * weight)
        budget -= share - left


@kernel
def nearest(lookup: Lookup) -> tuple[Indices, Floats]:
    """Items that pass the filter, with their cosines, in no order."""
    content, pool, search = lookup.content, lookup.pool, lookup.search
    terms, weights = np.full(POSTED, -1, np.int32), np.zeros(POSTED, np.float32)
    for term in pool.terms:
        if pool.weights[bucket_of(pool, term)] > weights[0]:
            replace_least(terms, weights, term, pool.weights[bucket_of(pool, term)])
    terms, most = terms[terms >= 0], search.keep
    rows, values = np.full(search.keep, -1, np.int32), np.zeros(search.keep, np.float32)
    for kind in range(search.first, search.last + 1):
        length = 0
        for at in range(len(terms)):
            start, end = _postings(content, kind, _list_of(content, terms[at]))
            length += end - start
        most += min(length, search.postings)
        if pool.vector.any():
            _scan_embeddings(lookup, kind, rows, values)

    size = table_size(2 * most)
    sums = Sums(
        np.zeros(size, np.int32), np.empty(size, np.float32), np.empty(size, np.float32), np.zeros(most + 1, np.int32)
    )
    for at in range(len(rows)):
        if rows[at] >= 0:
            _accumulate(lookup, sums, rows[at], embedding_product(pool, content, rows[at]))
        rows[at], values[at] = -1, 0
    for kind in range(search.first, search.last + 1):
        _read_postings(lookup, kind, terms, sums)
    for at in sums.slots[1 : sums.slots[0] + 1]:
        value = sums.products[at] * sums.appeals[at] * fame(content, sums.keys[at] - 1)
        if value > values[0]:
            replace_least(rows, values, sums.keys[at] - 1, value)
    rows = rows[rows >= 0]
    for at in range(len(rows)):
        rows[at], values[at] = content.owners[rows[at]], cosine(pool, content, rows[at], LONGEST_ROW)
    return rows, values[: len(rows)]


@kernel
def nearest_to(
    content: ContentArrays, items: Indices, search: Search, item_filter: FilterArrays, taken: Mask
) -> tuple[Indices, Floats]:
    pool = pooled(content, content.rows[search.rows][items], np.ones(len(items), np.float32))
    return nearest(Lookup(content, pool, search, item_filter, taken))


@inline
def is_new(content: ContentArrays, item: int) -> bool:
    """Whether training linked nothing to the content that lists use for the item."""
    return bool(content.users[content.rows[IN_LISTS, item]] == 0)
