"""Co-occurrences: sums over the users who picked both of two items.

Of n executors, each takes every n-th item (a stripe), so that all get as many popular items as rare ones. An executor
keeps every user's actions on its own items, and pairs them with one other executor's at a time.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Actions, Csr, Floats, Indices, Longs
from penchant_models.data.actions import RATING
from penchant_models.data.arrays import grouped
from penchant_models.kernels.neighbours import WINDOW, Histories, Order, Raters, find_neighbours, place_in_order
from penchant_models.parallel import Handle, PartitionedActions, PerExecutor, shards
from penchant_models.parallel.partitioned import Columns, by_items
from penchant_models.retrieval.history import ActionTypes, distinct, readable

ANY_ORDER = Order.of()
ROOM_PER_RATING, ROOM_PER_ROOT = 12, 22  # an item with n ratings keeps min(12 n, 22 √n) neighbours, to save memory


class Search(NamedTuple):
    """Which sums to find: see `find_neighbours`."""

    most: int  # for one item
    damping: Floats
    order: Order = ANY_ORDER
    power: float = 0  # a user with n ratings weighs n^-power
    block: int = 0  # all the sums among so many of the first items are kept too


class CoOccurrences:
    """Of X, the users × items matrix of weights: exp(z / 4) for a standardised rating z, and 1 for an event.

    `numbers` renames the items. With `repeats`, all of a user's actions on an item count, and not only the newest.
    """

    def __init__(
        self, actions: PartitionedActions, numbers: Indices, types: ActionTypes, repeats: bool = False
    ) -> None:
        columns = actions.parts.persist(_columns, actions.first_users, numbers, types, repeats)
        sums, lengths = zip(*columns.compute(_sums, actions.spans, len(numbers)), strict=True)
        counts, mass, squares, ordered = np.sum(sums, axis=0)
        self.mass, self.squares = mass.astype(np.float32), squares.astype(np.float32)
        self.ordered = float(ordered.sum() / counts.sum())  # the share of the actions that have a usable order
        self._counts, self._lengths = counts.astype(np.int64), np.concatenate(lengths).clip(1)
        self._stripes = PerExecutor(slice(executor, len(numbers), len(columns)) for executor in range(len(columns)))
        self._parts = by_items(columns, self._stripes, _indexed, len(actions.lengths))

    def largest(self, search: Search) -> tuple[Csr, Floats]:
        """Each item's largest damped sums, and the block."""
        room = np.minimum(ROOM_PER_RATING * self._counts, ROOM_PER_ROOT * np.sqrt(self._counts))
        room = room.astype(np.int64).clip(1, search.most)
        weights, rooms = (
            (self._lengths ** -float(search.power)).astype(np.float32),
            PerExecutor(room[at] for at in self._stripes),
        )
        found = self._parts.compute(_largest, list(self._parts), self._stripes, rooms, weights, search)
        columns, values, block = found[0] if len(found) == 1 else _interleaved(found, room)
        return Csr(np.append(0, room.cumsum()), columns, values), block


def _columns(actions: Actions, first_user: int, numbers: Indices, types: ActionTypes, repeats: bool) -> Columns:
    if not (keep := readable(actions) if repeats else distinct(actions)).all():
        actions = actions.where(keep)
    weights = np.ones(len(actions), np.float32)
    standard = (actions.values - types.levels.mean) / (4 * types.levels.deviation)
    np.exp(standard, out=weights, where=actions.types == RATING)
    places, ties = np.empty_like(weights), np.empty_like(weights)
    place_in_order(actions.offsets, actions.times, places, ties)
    return numbers[actions.items], actions.users() + np.int32(first_user), weights, places, ties


def _sums(columns: Columns, users: slice, size: int) -> tuple[NDArray[Any], Longs]:
    items, owners, weights, _, ties = columns
    sums = np.array([np.bincount(items, terms, size) for terms in (None, weights, weights**2, ties <= WINDOW)])
    return sums, np.diff(owners.searchsorted(np.arange(users.start, users.stop + 1, dtype=np.int32)))


def _indexed(columns: Columns, stripe: slice, n_users: int) -> tuple[Histories, Raters]:
    items, users, weights, places, ties = columns
    starts = users.searchsorted(np.arange(n_users + 1, dtype=np.int32))
    return Histories(starts, items, weights, places), Raters(*grouped(items, stripe.stop), users, ties)


def _histories(own: tuple[Histories, Raters]) -> Histories:
    return own[0]


def _largest(
    own: tuple[Histories, Raters],
    everyone: list[Handle[tuple[Histories, Raters]]],
    stripe: slice,
    room: Longs,
    weights: Floats,
    search: Search,
) -> tuple[Indices, Floats, Floats]:
    starts, width = np.append(0, room.cumsum()), min(search.block, len(search.damping))
    columns, values = np.zeros(starts[-1], np.int32), np.zeros(starts[-1], np.float32)
    block = np.zeros((len(range(width)[stripe]), width), np.float32)

    items = np.arange(stripe.stop, dtype=np.int32)[stripe].copy()

    def meet(others: Histories) -> None:
        def find(shard: tuple[int, int]) -> None:
            first, last = shard
            found, factors = Csr(starts[first : last + 1], columns, values), (weights, search.damping)
            find_neighbours(items[first:last], own, others, search.order, factors, found, block[first:last])

        shards.run(find, shards.split(np.append(0, np.diff(own[1].starts)[stripe].cumsum())))

    for executor in everyone:
        meet(executor.compute(_histories))
    return columns, values, block


def _interleaved(found: list[tuple[Indices, Floats, Floats]], room: Longs) -> tuple[Indices, Floats, Floats]:
    """The stripes' rows in the items' order. It empties `found` as it goes."""
    executors, width = len(found), found[0][2].shape[1]
    columns, values = np.empty(room.sum(), np.int32), np.empty(room.sum(), np.float32)
    block = np.empty((width, width), np.float32)
    for executor in range(executors):
        own = (np.arange(len(room)) % executors == executor).repeat(room)
        columns[own], values[own], block[executor::executors] = found.pop(0)
    return columns, values, block
