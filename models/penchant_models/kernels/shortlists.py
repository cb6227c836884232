"""Asks every source for its candidates."""

import numpy as np

from penchant_models.data import Floats, Indices, Longs, Mask
from penchant_models.data.actions import Types
from penchant_models.kernels import history
from penchant_models.kernels.affinity import RANKS, dense_sums, pool, products, reach
from penchant_models.kernels.algebra import add, normalise
from penchant_models.kernels.borrowing import prepare, with_lenders
from penchant_models.kernels.cosine import IN_LISTS, ContentArrays, Pool, pooled
from penchant_models.kernels.embedding import POOLS, encode
from penchant_models.kernels.history import RECENT, Profile
from penchant_models.kernels.inverted_index import LEAST_PRIOR, NEW, Lookup, Search, nearest, prior
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.selection import FilterArrays, Selection, mark, take_best, take_counted
from penchant_models.kernels.signals import ALIKE, SIGNALS, UNSEEN, Candidates, Tables, User, describe
from penchant_models.kernels.simd import aligned_empty, load, total
from penchant_models.kernels.trends import PACED, TIME, Counts, reading

# Each source's share of the places that are still free. Own items come on top, as most lists leave them out.
OWN_SHARE, SEQUENCE_SHARE, ITEM_ITEM_SHARE, LOW_RANK_SHARE, TREND_SHARES = 0.4, 0.45, 0.6, 0.15, (0.3, 0.5, 0.5)
FAINT = 0.05  # a smaller count makes no candidate
NEW_SHARE = 0.03  # of the size, on top: the places for new items that match the history
MATCHED_ITEMS = 100  # the newest of a history, whose content candidates are matched with: more is slower


@inline
def _retrieve(
    user: User, tables: Tables, counts: Counts, selection: Selection, size: int, values: Floats
) -> tuple[int, int]:
    """Gives how many items the sources took, of how many places. `values` is room for those of any one source."""
    own, head = user.profile.items, tables.low_rank.items
    for at in range(len(own)):
        values[at] = total(load(user.profile.own, at, 0))
    count = take_best(selection, 0, int(size * OWN_SHARE), own, values[: len(own)])
    size += count
    products(user.sums, tables.mix, 0, values[: len(user.reached)])
    products(tables.low_rank.outward, user.pooled, RECENT, values[len(values) - len(head) :])
    count = take_best(
        selection, count, int((size - count) * SEQUENCE_SHARE), tables.sequences.factors.items, user.chances
    )
    count = take_best(
        selection, count, int((size - count) * ITEM_ITEM_SHARE), user.reached, values[: len(user.reached)]
    )
    count = take_best(selection, count, int((size - count) * LOW_RANK_SHARE), head, values[len(values) - len(head) :])
    for span, share in enumerate(TREND_SHARES):
        live = counts.logs[span], counts.peaks[span], user.readings[span]
        count = take_counted(selection, count, int((size - count) * share), live, FAINT)
    return count, size


@kernel
def _shortlist(user: User, tables: Tables, counts: Counts, wanted: tuple[int, FilterArrays], taken: Mask) -> Indices:
    """Popular items fill what the sources leave. New items come on top: many, if the popular ones have run out."""
    (size, item_filter), content = wanted, tables.content
    values = np.empty(len(user.reached) + len(tables.low_rank.items), np.float32)
    selection = Selection(np.empty(3 * size, np.int32), np.empty(3 * size, np.float32), taken, item_filter)
    mark(taken, item_filter.skip, True)
    count, places = _retrieve(user, tables, counts, selection, size, values)
    offered, count = count, take_counted(selection, count, places - count, tables.popularity, 1e-20)
    # The first of those is the least popular, as the root of their heap.
    runs_out = count > offered and selection.items[offered] >= len(tables.low_rank.rows)
    if user.content.scale and (runs_out or prior(content, content.counts[1]) >= LEAST_PRIOR):
        quota, budget = (size, 256 * size) if runs_out else (int(np.ceil(size * NEW_SHARE)), 8 * size)
        search = Search(IN_LISTS, NEW, NEW, budget, budget // 4, 3 * quota, not runs_out)
        items, matches = nearest(Lookup(content, user.content, search, item_filter, taken))
        for at, item in enumerate(items):
            matches[at] *= prior(content, item)
        count = take_best(selection, count, quota, items, matches)
    items = selection.items[:count]
    mark(taken, item_filter.skip, False)
    mark(taken, items, False)
    return items


@kernel
def _pool_of(profile: Profile, content: ContentArrays) -> Pool:
    count = min(len(profile.items), MATCHED_ITEMS)
    rows, weights = np.empty(count, np.int32), np.empty(count, np.float32)
    for at in range(count):
        rows[at], weights[at] = content.rows[IN_LISTS, profile.items[at]], total(load(profile.views, at, 0))
    return pooled(content, rows, weights)


@kernel
def candidates(
    actions: tuple[Indices, Types, Floats, Longs],
    tables: Tables,
    counts: Counts,
    wanted: tuple[Indices, int, FilterArrays, bool],
    scratch: tuple[Indices, Mask],
) -> Candidates:
    """A shortlist of about the wanted size that passes the filter or, with size 0, the wanted items themselves.

    It has fewer only if no more items pass. Without the last of `wanted`, what new items borrow is not to be relied on.
    The scratch arrays have a zero for each item, and are left so.
    """
    (items, size, item_filter, borrowing), (slots, taken) = wanted, scratch
    profile = history.profile(actions, tables.types, counts.clock[TIME], slots)
    content, own = _pool_of(profile, tables.content), len(profile.items)
    profile, novelty = with_lenders(tables.content, profile, tables.mix, slots, (item_filter, taken))
    reached, sums = reach(profile, tables.sparse, slots)
    for row in range(own, len(profile.items)):
        add(sums, row, profile.views, row, ALIKE)
    low_rank, readings, totals = aligned_empty(POOLS, RANKS[-1]), np.empty(len(PACED)), np.empty(len(PACED), np.float32)
    pool(profile, tables.low_rank, low_rank)
    for span in range(len(PACED)):
        readings[span] = reading(counts, span)
        totals[span] = np.exp(max(counts.totals[span] - readings[span], -60))
    spectral = aligned_empty(POOLS, tables.spectral.inward.shape[1])
    pool(profile, tables.spectral, spectral)
    for view in range(2):
        normalise(spectral, view)
    dense = dense_sums(profile, tables.low_rank.rows, tables.dense)
    vectors, chances, normaliser = encode(profile, tables.sequences)
    learned = low_rank, dense, spectral, vectors, chances, normaliser
    user = User(profile, reached, sums, *learned, readings, totals, content, novelty)
    if size:
        items = _shortlist(user, tables, counts, (size, item_filter), taken)
    if borrowing and profile.length:
        prepare(tables.content, items, (item_filter, taken))
    found = Candidates(items, aligned_empty(len(items), SIGNALS), np.zeros((UNSEEN + 1, len(items)), np.float32))
    describe(user, tables, counts, slots, found)
    for item in reached:
        slots[item] = 0
    return found
