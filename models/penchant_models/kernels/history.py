"""Weighs a user's actions by their type, their value and their age."""

from typing import NamedTuple, Self

import numpy as np

from penchant_models.data import Floats, Indices, Longs
from penchant_models.data.actions import DAY, RATING, Types
from penchant_models.kernels.algebra import clear, exponential
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.simd import LANES, aligned_empty, broadcast, load, store

LONGEST = 2000  # older actions are not read, which bounds the cost of any one user
ENTHUSIASM = 0.7  # more lets a user's favourites outweigh the rest of their history
HIGHEST = 3.0  # a standardised rating counts up to here
SESSION = DAY // 48  # a longer pause ends a session
# Where a rating stops being a sign of interest, and where it is a full one: shares of the way from the mean rating down
# to the bottom of the scale. Larger shares keep more of a history, and let more poor ratings pull in their neighbours.
DISLIKED, ACCEPTED = 0.6, 0.2

# A view is a way to weigh the history: each later action multiplies a weight by the view's fade. `keen` also favours
# high ratings and events of the goal. Each item-item matrix is read under a few views, one in each SIMD lane.
FADES = {"all": 1.0, "keen": 1.0, "recent": 0.93, "latest": 0.7, "last": 0.0}
VIEWS_OF = {
    "together": ("all", "recent", "latest", "last"),
    "regression": ("all", "keen", "recent", "latest"),
    "after": ("recent", "latest", "last"),
    "before": ("recent", "latest", "last"),
    "next": ("latest", "last"),
}
LANE_NAMES = [(matrix, view) for matrix, views in VIEWS_OF.items() for view in views]
PLAIN_VIEWS = range(4)  # the first lanes, which the other sources read too
ALL, RECENT, LAST = 0, 1, 3
KEEN = LANE_NAMES.index(("regression", "keen"))
_FADE = np.array([[FADES[view] for _, view in LANE_NAMES]], np.float32)
_KEEN = np.array([[view == "keen" for _, view in LANE_NAMES]], np.float32)

# A user's own events on an item are counted in 16 ways. Each way has two spans in which a count falls to 1/e: a number
# of later timestamps in the user's history, and a number of days.
_NEVER = 1e9
OWN_COUNTS = {
    "any": (_NEVER, _NEVER),
    **{f"any, {steps} times": (steps, _NEVER) for steps in (0.5, 3, 20)},
    **{f"any, {days:.2g} days": (_NEVER, days) for days in (0.02, 1, 7, 60)},
    "goal": (_NEVER, _NEVER),
    "goal, 14 days": (_NEVER, 14),
    **{f"type {number}, 14 days": (_NEVER, 14) for number in range(6)},
}
OWN_RECENT, _GOAL, OWN_TYPES = map(list(OWN_COUNTS).index, ("any, 20 times", "goal", "type 0, 14 days"))
OWN_GOALS = slice(_GOAL, OWN_TYPES)
_OWN_RATES = (-1 / np.array(list(OWN_COUNTS.values()))).T.astype(np.float32, order="C")


class Levels(NamedTuple):
    """Where the training ratings lie on their scale."""

    disliked: float = -2e30  # a rating up to here is no sign of interest
    accepted: float = -1e30  # one from here up is a full one
    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def of(cls, mean: float, deviation: float, lowest: float) -> Self:
        depth = max(mean - lowest, deviation)
        return cls(mean - DISLIKED * depth, mean - ACCEPTED * depth, mean, deviation)


class TypeArrays(NamedTuple):
    """A row for each type of action."""

    levels: Levels
    worth: Floats
    keenness: Floats  # the factor on an event's weight in the view `keen`
    own: Floats  # 1 in the lanes of OWN_COUNTS that count the type


class Profile(NamedTuple):
    """The distinct items that a user has shown interest in, newest first."""

    items: Indices
    views: Floats  # a row for each item; each lane adds up to 1
    own: Floats  # a row of OWN_COUNTS for each item
    disliked: Indices
    length: int  # how many actions were read
    session: int  # how many of them have come since the last pause
    absence: float  # days since the last one


@inline
def _weights(kind: int, value: float, types: TypeArrays) -> tuple[float, float]:
    """An action's weight, and the factor on it in the view `keen`."""
    if kind != RATING:
        return types.worth[kind], types.keenness[kind]
    disliked, accepted, mean, deviation = types.levels
    acceptance = min((value - disliked) / (accepted - disliked), 1)
    return types.worth[kind] * acceptance, np.exp(np.float32(ENTHUSIASM * min((value - mean) / deviation, HIGHEST)))


@kernel
def profile(actions: tuple[Indices, Types, Floats, Longs], types: TypeArrays, now: int, slots: Indices) -> Profile:
    """Leaves out unknown items, and every action on an item that was disliked. Actions of one time share their fades.

    `slots` has a zero for each item. Each of the profile's items is left with its row there, plus 1.
    """
    items, kinds, values, times = actions
    oldest = max(len(items) - LONGEST, 0)
    kept, disliked, dislikes = np.empty(len(items) - oldest, np.int32), np.empty(len(items) - oldest, np.int32), 0
    for row in range(oldest, len(items)):
        if items[row] >= 0 and kinds[row] == RATING and values[row] <= types.levels.disliked:
            slots[items[row]], disliked[dislikes], dislikes = -1, items[row], dislikes + 1
    views, own = aligned_empty(len(kept), LANES), aligned_empty(len(kept), LANES)
    newest = times[len(times) - 1] if len(times) else now
    fading, sums, end = broadcast(1), broadcast(1e-20), len(items)
    count = length = moments = session = 0
    while end > oldest:
        start, tied, shared = end, 0, broadcast(0)
        while start > oldest and times[start - 1] == times[end - 1]:
            start -= 1
            if items[start] >= 0 and slots[items[start]] >= 0:
                tied, shared = tied + 1, shared + fading
                fading = fading * load(_FADE, 0, 0) + 1e-12  # which keeps it clear of slow, subnormal numbers
        days = (max(now, newest) - times[start]) / DAY
        for row in range(end - 1, start - 1, -1):
            item = items[row]
            if item < 0 or slots[item] < 0:
                continue
            if slots[item] == 0:
                clear(views, count)
                clear(own, count)
                kept[count], count = item, count + 1
                slots[item] = count
            weight, keenness = _weights(kinds[row], values[row], types)
            added = shared * (weight / tied) * (load(_KEEN, 0, 0) * (keenness - 1) + 1)
            store(views, slots[item] - 1, 0, load(views, slots[item] - 1, 0) + added)
            sums += added
            if kinds[row] != RATING:
                faded = exponential(load(_OWN_RATES, 0, 0) * moments + load(_OWN_RATES, 1, 0) * days)
                store(own, slots[item] - 1, 0, load(own, slots[item] - 1, 0) + faded * load(types.own, kinds[row], 0))
        if session == length and (end == len(items) or times[end] - times[start] <= SESSION):
            session += tied
        length, moments, end = length + tied, moments + (tied > 0), start
    for row in range(count):
        store(views, row, 0, load(views, row, 0) / sums)
    for item in disliked[:dislikes]:
        slots[item] = 0
    absence = max(now - newest, 0) / DAY
    return Profile(kept[:count], views[:count], own[:count], disliked[:dislikes], length, session, absence)
