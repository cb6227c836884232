"""Describes each candidate by the signals that the scorer reads."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Csr, Floats, Indices
from penchant_models.data.actions import DAY
from penchant_models.kernels.affinity import RANKS, Factors, row_of
from penchant_models.kernels.algebra import dot, logarithm
from penchant_models.kernels.cosine import IN_LISTS, ContentArrays, Pool, cosine, is_described
from penchant_models.kernels.embedding import POOLS, Sequences
from penchant_models.kernels.history import ALL, KEEN, LANE_NAMES, OWN_COUNTS, OWN_RECENT, Profile, TypeArrays
from penchant_models.kernels.inverted_index import is_new, prior
from penchant_models.kernels.jit import inline
from penchant_models.kernels.simd import LANES, load, store, total
from penchant_models.kernels.trends import PACED, TIME, Counts, Doubles

TRAIT_NAMES = ("repeat rate", "goal rate", "heavy users")
_POOL_NAMES = [view for _, view in LANE_NAMES[:POOLS]]
# Every signal is the logarithm of a positive number. The first two groups each fill one SIMD vector.
SIGNAL_NAMES = (
    *(f"{matrix}: {view}" for matrix, view in LANE_NAMES),
    *(f"own: {name}" for name in OWN_COUNTS),
    *(f"low rank: {rank}, {view}" for view in _POOL_NAMES[:2] for rank in RANKS),
    *(f"spectral: {view}" for view in _POOL_NAMES[:2]),
    *(f"dense: {view}" for view in (*_POOL_NAMES[:2], "disliked")),
    *(f"sequence: {name}" for name in ("chance", *_POOL_NAMES[1:])),
    "content: match",
    "content: borrowed",
    *(f"trend: lift in {span}" for span in PACED),
    *(f"trend: count in {span}" for span in PACED[:2]),
    "trend: age",
    "trend: age at the last visit",
    *(f"item: {name}" for name in (*TRAIT_NAMES, "popularity")),
    *(f"user: {name}" for name in ("length", "session", "absence", "off goal")),
    "affinity: all",
)
SIGNALS, TRAITS = len(SIGNAL_NAMES), len(TRAIT_NAMES)
OWN, LOW_RANK, SPECTRAL, DENSE, SEQUENCE, CONTENT, TREND, ITEM, USER, AFFINITY = (
    next(at for at, name in enumerate(SIGNAL_NAMES) if name.startswith(group))
    for group in ("own", "low rank", "spectral", "dense", "sequence", "content", "trend", "item", "user", "affinity")
)
POPULARITY = ITEM + TRAITS
LIKES, MISMATCH, SURGE, BY_CONTENT, UNSEEN = range(5)  # the rows of `Candidates.terms`
OFF_GOAL = USER + 3  # 0, but for a training example whose action was not of the goal
_BANDS = (np.arange(LANES) < RANKS[0]).astype(np.float32)[None]

HEAD_SCALE = 300  # the head's signals are about linear below 1 / this, and logarithmic above
LOW_RANK_WEIGHT = 0.03  # of each low-rank signal in the affinity, beside 1 for all the item-item ones
MATCHED_TERMS = 48  # the heaviest of a candidate, which are matched with the history: more is slower
# From a neighbour, a new item borrows the user's own pick, and these multiples of its EASE and item-item sums.
BORROWED_EASE, BORROWED_SUMS = 0.3, 8.0
# With x the chance that the user would ever pick a new item, it scores MOST_PROMISE × x / (x + HALF_PROMISE) times
# what a typical tenth item does. So it takes that place at x = 0.04: less shows more new items, and fewer proven ones.
# In a small catalogue, twice the x of a random item is added to the half.
MOST_PROMISE, HALF_PROMISE, LEAST_PICK = 2.5, 0.06, 1e-4
CHOOSY = 10  # items in a history, past which a pick counts for less: such a user has many likely picks already
ALIKE = 0.1  # the item-item weight from a new item to its twin: more follows a user's new items more closely
SETTLED = 10  # users at which an item's chance by content is halved, since the network then knows more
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
    content: ContentArrays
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
    content: Pool
    novelty: float  # the new items' share of the history


class Candidates(NamedTuple):
    items: Indices
    signals: Floats  # a row for each item
    # Rows: room for log P(likes); the content's match less 1; the surge's share of the actions; the promise of a
    # new item; and 1 for an item that nothing else is known of.
    terms: Floats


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
def _count(user: User, counts: Counts, span: int, item: int) -> float:
    power = counts.logs[span, item] - user.readings[span] if item < len(counts.first) else -99
    return np.exp(np.float32(power)) if power > -9 else np.float32(0)  # type: ignore[return-value]


@inline
def _describe_trend(user: User, counts: Counts, item: int, signals: Floats, terms: Floats) -> float:
    """Each span's share of the item is drawn to the next longer span's, and the longest to the item's popularity."""
    usual = recent = share = signals[POPULARITY]
    for span in range(len(PACED) - 1, -1, -1):
        count, whole = _count(user, counts, span, item), user.totals[span]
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
    """The chance of being next, and the cosine with each faded pool. Without an embedding, the popularity."""
    embeddings, row = model.factors.outward, row_of(item, model.factors.rows) if len(user.chances) else -1
    signals[SEQUENCE], scale = signals[POPULARITY], 0.0
    if row >= 0:
        logit = dot(embeddings, row, user.vectors, POOLS) + model.biases[row] - user.normaliser
        signals[SEQUENCE] = np.exp(np.float32(min(max(logit, -30), 1)))
        scale = 1 / np.sqrt(dot(embeddings, row, embeddings, row) + 1e-12)
    for view in range(1, POOLS):
        signals[SEQUENCE + view] = (2 + (dot(embeddings, row, user.vectors, view) * scale if row >= 0 else 0)) ** 4


@inline
def _choosiness(user: User) -> float:
    return np.sqrt(1 + len(user.profile.items) / CHOOSY)  # type: ignore[no-any-return]


@inline
def _borrowed(user: User, tables: Tables, slots: Indices, row: int) -> float:
    """The chance that the user would ever pick the row's item, going by its neighbours, less for a long history."""
    content, length, found = tables.content, len(user.profile.items), 0.0
    for at in range(content.weights.shape[1] if content.solved[row] else 0):
        slot, head = slots[content.neighbours[row, at]] - 1, row_of(content.neighbours[row, at], tables.low_rank.rows)
        value = BORROWED_EASE * (user.dense[ALL, head] + user.dense[2, head]) if head >= 0 and len(tables.dense) else 0
        if slot >= 0:
            value += BORROWED_SUMS / (4 + length) * dot(user.sums, slot, tables.mix, 0)
        if 0 <= slot < length:
            value += np.cbrt(user.profile.views[slot, KEEN] * length) / length
        found += content.weights[row, at] * value
    return max(found * length / _choosiness(user), 0)


@inline
def _describe_content(user: User, tables: Tables, counts: Counts, slots: Indices, found: Candidates, at: int) -> None:
    item, signals, terms, content = found.items[at], found.signals[at], found.terms[:, at], tables.content
    row, match, borrowed = content.rows[IN_LISTS, item], 0.0, 0.0
    if user.content.scale:
        match = cosine(user.content, content, row, MATCHED_TERMS)
    if is_new(content, item) and (user.content.scale or is_described(content, row)):
        borrowed, users = _borrowed(user, tables, slots, row), _count(user, counts, len(PACED) - 1, item)
        random = len(user.profile.items) / _choosiness(user) / (len(tables.low_rank.rows) + 100)
        picks = (borrowed + match**3 * (user.novelty + 0.01) / 2) * prior(content, item) + LEAST_PICK
        terms[BY_CONTENT] = MOST_PROMISE * picks / (picks + HALF_PROMISE + 2 * random) * SETTLED / (SETTLED + users)
        terms[UNSEEN] = item >= len(tables.low_rank.rows) and users == 0
    signals[CONTENT], signals[CONTENT + 1], terms[MISMATCH] = match + 0.05, borrowed + 0.01, match - 1


@inline
def describe(user: User, tables: Tables, counts: Counts, slots: Indices, found: Candidates) -> None:
    (items, signals, terms), profile = found, user.profile
    facts = profile.length + 1.0, profile.session + 1.0, profile.absence + 0.01, 1.0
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
        _describe_content(user, tables, counts, slots, found, at)
        own[AFFINITY] = affinity + _describe_trend(user, counts, item, own, terms[:, at])
    for at in range(len(items)):
        for d in range(0, SIGNALS, LANES):
            store(signals, at, d, logarithm(load(signals, at, d)))
