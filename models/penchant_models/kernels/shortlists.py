"""Asks every source for its candidates, and describes each candidate by the signals that the scorer reads."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Csr, Floats, Indices, Longs, Mask
from penchant_models.data.actions import DAY, Types
from penchant_models.kernels import history
from penchant_models.kernels.affinity import RANKS, Factors, dense_sums, pool, products, reach, row_of
from penchant_models.kernels.algebra import dot, logarithm, normalise
from penchant_models.kernels.cosine import FeatureRows, cosines
from penchant_models.kernels.embedding import POOLS, Sequences, encode
from penchant_models.kernels.history import LANE_NAMES, OWN_COUNTS, OWN_RECENT, RECENT, Profile, TypeArrays
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.selection import FilterArrays, Selection, mark, take_best, take_counted
from penchant_models.kernels.simd import LANES, aligned_empty, load, store, total
from penchant_models.kernels.trends import PACED, TIME, Counts, Doubles, reading

TRAIT_NAMES = ("repeat rate", "goal rate", "heavy users")
_POOL_NAMES = [view for _, view in LANE_NAMES[:POOLS]]
# Every signal is the logarithm of a positive number. The first two groups each fill one SIMD vector.
SIGNAL_NAMES = (
    *(f"{matrix}: {view}" for matrix, view in LANE_NAMES),
    *(f"own: {name}" for name in OWN_COUNTS),
    *(f"low rank: {rank}, {view}" for view in _POOL_NAMES[:2] for rank in RANKS),
    *(f"spectral: {view}" for view in _POOL_NAMES[:2]),
    *(f"dense: {view}" for view in (*_POOL_NAMES[:2], "disliked")),
    *(f"sequence: {name}" for name in ("chance", *_POOL_NAMES)),
    *(f"trend: lift in {span}" for span in PACED),
    *(f"trend: count in {span}" for span in PACED[:2]),
    "trend: age",
    "trend: age at the last visit",
    *(f"item: {name}" for name in (*TRAIT_NAMES, "popularity")),
    *(f"user: {name}" for name in ("length", "session", "absence", "moments", "off goal")),
    "affinity: all",
)
SIGNALS, TRAITS = len(SIGNAL_NAMES), len(TRAIT_NAMES)
OWN, LOW_RANK, SPECTRAL, DENSE, SEQUENCE, TREND, ITEM, USER, AFFINITY = (
    next(at for at, name in enumerate(SIGNAL_NAMES) if name.startswith(group))
    for group in ("own", "low rank", "spectral", "dense", "sequence", "trend", "item", "user", "affinity")
)
POPULARITY = ITEM + TRAITS
LIKES, MISMATCH, SURGE = range(3)  # the rows of `Candidates.terms`
OFF_GOAL = USER + 4  # 0, but for a training example whose action was not of the goal
_BANDS = (np.arange(LANES) < RANKS[0]).astype(np.float32)[None]

# Each source's share of the places that are still free. Own items come on top, as most lists leave them out.
OWN_SHARE, SEQUENCE_SHARE, ITEM_ITEM_SHARE, LOW_RANK_SHARE, TREND_SHARES = 0.4, 0.45, 0.6, 0.15, (0.3, 0.5, 0.5)
HEAD_SCALE = 300  # the head's signals are about linear below 1 / this, and logarithmic above
LOW_RANK_WEIGHT = 0.03  # of each low-rank signal in the affinity, beside 1 for all the item-item ones
FAINT = 0.05  # a smaller count makes no candidate
UNSEEN_PLACES = 8  # a shortlist that runs into new items grows this many times, since features alone order those
STEADY = 30  # a span's share of an item is drawn to the next span's by this many actions: more reacts later
SURGE_USERS, SURGE_FACTOR = 5, 3  # a surge is what an item gets beyond so many users and so many times its usual share


class Tables(NamedTuple):
    """What the sources have learned."""

    types: TypeArrays
    sparse: Csr
    mix: Floats  # the weight of each lane of the item-item sums in the affinity
    low_rank: Factors
    dense: Floats
    spectral: Factors
    sequences: Sequences
    features: FeatureRows
    popularity: tuple[Doubles, Doubles, float]  # each item's share of the actions, as `take_counted` takes it
    traits: Floats  # a row for each trained item, then one for any other


class User(NamedTuple):
    """What the sources make of one history, at one moment."""

    profile: Profile
    reached: Indices
    sums: Floats  # of the item-item weights, for those
    pooled: Floats  # the low-rank vectors
    dense: Floats
    spectral: Floats  # the unit vector of each pool
    vectors: Floats  # this and the next two are of the sequence model
    chances: Floats
    normaliser: float
    readings: Doubles  # of the trends' clock, for each span
    totals: Floats  # the site's actions in each


class Candidates(NamedTuple):
    items: Indices
    signals: Floats  # a row for each item
    terms: Floats  # three rows: room for log P(likes); the features' match less 1; the surge's share of the actions


@inline
def _signed(value: float) -> float:
    """A number whose logarithm has the value's sign, and grows with the logarithm of its size."""
    return 1 + value if value > 0 else 1 / (1 - value)


@inline
def _describe_item_item(user: User, tables: Tables, slot: int, signals: Floats, at: int) -> float:
    """Writes the item-item sums and the user's own counts. It returns its part of the affinity, as the next two do."""
    profile, affinity = user.profile, 0.0
    store(signals, at, 0, 1e-4)
    store(signals, at, OWN, 1e-2)
    if slot >= 0:
        store(signals, at, 0, load(user.sums, slot, 0) + 1e-4)
        affinity += dot(user.sums, slot, tables.mix, 0)
    if 0 <= slot < len(profile.items):
        store(signals, at, OWN, load(profile.own, slot, 0) + 1e-2)
        affinity += profile.own[slot, OWN_RECENT] / (4 + min(profile.length, 20))
    return affinity


@inline
def _describe_head(user: User, tables: Tables, item: int, signals: Floats) -> float:
    outward, row, affinity = tables.low_rank.outward, row_of(item, tables.low_rank.rows), 0.0
    for signal in range(LOW_RANK, SEQUENCE):
        signals[signal] = 1
    for view in range(2 if row >= 0 else 0):
        leading = total(load(outward, row, 0) * load(user.pooled, view, 0) * load(_BANDS, 0, 0))
        for band, value in enumerate((leading, dot(outward, row, user.pooled, view))):
            signals[LOW_RANK + len(RANKS) * view + band] = _signed(HEAD_SCALE * value)
            affinity += LOW_RANK_WEIGHT * value
    for view in range(3 if row >= 0 and len(tables.dense) else 0):
        signals[DENSE + view] = _signed(HEAD_SCALE * user.dense[view, row])
    return max(affinity, 0)


@inline
def _describe_spectral(user: User, factors: Factors, item: int, signals: Floats) -> None:
    row = row_of(item, factors.rows)
    for view in range(2):
        signals[SPECTRAL + view] = (1 + (dot(factors.outward, row, user.spectral, view) / 4 if row >= 0 else 0)) ** 12


@inline
def _describe_trend(user: User, counts: Counts, item: int, signals: Floats, terms: Floats) -> float:
    """Each span's share of the item is drawn to the next longer span's, and the longest to the item's popularity."""
    usual = recent = share = signals[POPULARITY]
    for span in range(len(PACED) - 1, -1, -1):
        power = counts.logs[span, item] - user.readings[span] if item < len(counts.first) else -99
        count, whole = np.exp(np.float32(power)) if power > -9 else np.float32(0), user.totals[span]
        smoothed = (count + STEADY * share) / (whole + STEADY)
        signals[TREND + span], share = smoothed / share, smoothed
        if span < 2:
            signals[TREND + len(PACED) + span] = count + 0.2
        if span == 1:
            recent, terms[SURGE] = share, (count - SURGE_USERS - SURGE_FACTOR * usual * whole) / (whole + STEADY)
    first = counts.first[item] if item < len(counts.first) else 0
    age = (counts.clock[TIME] - first if first else 0) * (1 / DAY)
    signals[ITEM - 2], signals[ITEM - 1] = age + 0.02, _signed(age - user.profile.absence)
    return (usual + recent) / (2 + user.profile.length)  # type: ignore[no-any-return]


@inline
def _describe_sequence(user: User, model: Sequences, item: int, signals: Floats) -> None:
    """The chance of being next, and the cosine with each pool. An item without an embedding has its popularity."""
    embeddings, row = model.factors.outward, row_of(item, model.factors.rows) if len(user.chances) else -1
    signals[SEQUENCE], scale = signals[POPULARITY], 0.0
    if row >= 0:
        logit = dot(embeddings, row, user.vectors, POOLS) + model.biases[row] - user.normaliser
        signals[SEQUENCE] = np.exp(np.float32(min(max(logit, -30), 1)))
        scale = 1 / np.sqrt(dot(embeddings, row, embeddings, row) + 1e-12)
    for view in range(POOLS):
        signals[SEQUENCE + 1 + view] = (2 + (dot(embeddings, row, user.vectors, view) * scale if row >= 0 else 0)) ** 4


@inline
def _describe(user: User, tables: Tables, counts: Counts, slots: Indices, found: Candidates) -> None:
    (items, signals, terms), profile = found, user.profile
    facts = profile.length + 1.0, profile.session + 1.0, profile.absence + 0.01, profile.moments + 1.0, 1.0
    for at, item in enumerate(items):
        own = signals[at]
        for trait in range(TRAITS):
            own[ITEM + trait] = tables.traits[min(item, len(tables.traits) - 1), trait]
        own[POPULARITY] = np.exp(np.float32(tables.popularity[0][item]))
        for place, fact in enumerate(facts):
            own[USER + place] = fact
        _describe_sequence(user, tables.sequences, item, own)
        affinity = _describe_item_item(user, tables, slots[item] - 1, signals, at)
        affinity += _describe_head(user, tables, item, own)
        _describe_spectral(user, tables.spectral, item, own)
        own[AFFINITY] = affinity + _describe_trend(user, counts, item, own, terms[:, at])
    for at in range(len(items)):
        for d in range(0, SIGNALS, LANES):
            store(signals, at, d, logarithm(load(signals, at, d)))


@inline
def _retrieve(user: User, tables: Tables, counts: Counts, selection: Selection, size: int, values: Floats) -> int:
    """Gives the length of the shortlist. `values` is room for those of any one source."""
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
    filled = take_counted(selection, count, size - count, tables.popularity, 1e-20)
    # The first of those is the least popular, as the root of their heap.
    if tables.features.width and filled > count and selection.items[count] >= len(tables.low_rank.rows):
        filled = take_counted(selection, filled, size * (UNSEEN_PLACES - 1), tables.popularity, 1e-20)
    return filled


@kernel
def candidates(
    actions: tuple[Indices, Types, Floats, Longs],
    tables: Tables,
    counts: Counts,
    wanted: tuple[Indices, int, FilterArrays],
    scratch: tuple[Indices, Mask],
) -> Candidates:
    """A shortlist of about the wanted size that passes the filter or, with size 0, the wanted items themselves.

    It has fewer only if no more items pass. The scratch arrays have a zero for each item, and are left so.
    """
    (items, size, item_filter), (slots, taken) = wanted, scratch
    profile = history.profile(actions, tables.types, counts.clock[TIME], slots)
    reached, sums = reach(profile, tables.sparse, slots)
    pooled, readings, totals = aligned_empty(POOLS, RANKS[-1]), np.empty(len(PACED)), np.empty(len(PACED), np.float32)
    pool(profile, tables.low_rank, pooled)
    for span in range(len(PACED)):
        readings[span] = reading(counts, span)
        totals[span] = np.exp(max(counts.totals[span] - readings[span], -60))
    spectral = aligned_empty(POOLS, tables.spectral.inward.shape[1])
    pool(profile, tables.spectral, spectral)
    for view in range(2):
        normalise(spectral, view)
    dense = dense_sums(profile, tables.low_rank.rows, tables.dense)
    vectors, chances, normaliser = encode(profile, tables.sequences)
    user = User(profile, reached, sums, pooled, dense, spectral, vectors, chances, normaliser, readings, totals)
    if size:
        room, values = 2 * size * UNSEEN_PLACES, np.empty(len(reached) + len(tables.low_rank.items), np.float32)
        selection = Selection(np.empty(room, np.int32), np.empty(room, np.float32), taken, item_filter)
        mark(taken, item_filter.skip, True)
        items = selection.items[: _retrieve(user, tables, counts, selection, size, values)]
        mark(taken, item_filter.skip, False)
        mark(taken, items, False)
    found = Candidates(items, aligned_empty(len(items), SIGNALS), np.zeros((3, len(items)), np.float32))
    _describe(user, tables, counts, slots, found)
    for at, match in enumerate(cosines(profile.items, profile.views, items, tables.features)):
        found.terms[MISMATCH, at] = match - 1
    for item in reached:
        slots[item] = 0
    return found
