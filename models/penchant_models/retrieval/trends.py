"""What is popular now: counts that start where training left them, and that every later action moves on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data import Actions, Floats, Indices, Longs
from penchant_models.data.actions import first_of_the_day
from penchant_models.data.arrays import read_only
from penchant_models.kernels import trends
from penchant_models.kernels.trends import ACTIONS, BLOCK, NOTHING, PACED, SPANS, TIME, WINDOWS, Counts, Doubles
from penchant_models.parallel import PartitionedActions
from penchant_models.retrieval.history import ActionTypes


@dataclass(frozen=True)
class Trends:
    """The one part of a version that changes. Only a copy, from `moved`, may be added to, by one thread at a time."""

    logs: Doubles
    totals: Doubles
    first: Longs
    clock: Longs

    @classmethod
    def none(cls, items: int) -> Self:
        logs = np.full((len(SPANS), items), NOTHING)
        return cls(logs, np.full(len(SPANS), NOTHING), np.zeros(items, np.int64), np.zeros(2, np.int64))

    @property
    def now(self) -> int:
        """The time of the newest action, which stands for the present: an old log then behaves as it did at its end."""
        return int(self.clock[TIME])

    def moved(self, size: int, positions: Indices | None = None) -> Self:
        """A copy for `size` items. `positions` has each item's place in it, or −1; by default, the same place."""
        copy = self.none(size)
        old = slice(min(size, len(self.first))) if positions is None else np.flatnonzero(positions >= 0)
        new = old if positions is None else positions[old]
        copy.logs[:, new], copy.first[new] = self.logs[:, old], self.first[old]
        copy.totals[:], copy.clock[:] = self.totals, self.clock
        return copy

    def add(self, items: ArrayLike, times: ArrayLike) -> None:
        """Counts actions on these positions, oldest first. One in the future would make the later ones backfills."""
        items = np.array(items, np.int32)
        if len(items) and items.view(np.uint32).max() >= len(self.first):
            raise ValueError(f"positions must be from 0 to {len(self.first) - 1}")
        counts = Counts(self.logs, self._peaks, self.totals, self.first, self.clock)
        trends.count(counts, items, np.array(times, np.int64))

    def in_window(self, window: str) -> tuple[Doubles, Doubles, float]:
        """The window's counts, as `kernels.selection` takes them."""
        span = len(PACED) + list(WINDOWS).index(window)
        return self.arrays.logs[span], self.arrays.peaks[span], self.now / SPANS[span]

    def counts(self, window: str, items: Indices) -> Floats:
        logs, _, offset = self.in_window(window)
        known, found = items < len(logs), np.zeros(len(items), np.float32)
        found[known] = np.exp((logs[items[known]] - offset).clip(-80, 80))
        return found

    def lifts(self, items: Indices, usual: Floats) -> Floats:
        """How many times their `usual` shares of the actions the items have had of late, drawn towards 1."""
        span, known = len(PACED) - 1, items.clip(max=len(self.first) - 1)
        reading = self.clock[ACTIONS] / PACED[span]
        counts = np.exp((self.logs[span, known] - reading).clip(-30)) * (known == items) if len(self.first) else 0
        return np.asarray((counts + 1) / (usual * np.exp(max(self.totals[span] - reading, -30)) + 1), np.float32)

    def recent(self, size: int) -> Floats:
        """The count over the longest span of actions, for each of the first `size` positions."""
        powers = self.logs[len(PACED) - 1, :size] - self.clock[ACTIONS] / PACED[-1]
        counts, counted = np.zeros(size, np.float32), np.flatnonzero(powers > -9)
        counts[counted] = np.exp(powers[counted])
        return counts

    @cached_property
    def arrays(self) -> Counts:
        """Read-only views, so that kernels compile once for loaded and live counts."""
        return Counts._make(map(read_only, (self.logs, self._peaks, self.totals, self.first, self.clock)))

    @cached_property
    def _peaks(self) -> Doubles:
        return peaks_of(self.logs)


def peaks_of(logs: Doubles) -> Doubles:
    """The highest value in each block of the last axis."""
    return np.ascontiguousarray(np.maximum.reduceat(logs, np.arange(0, logs.shape[-1], BLOCK), axis=-1))


def trending(actions: PartitionedActions, types: ActionTypes, since: int) -> tuple[Indices, Longs]:
    """The items and times of the actions from that time on that count in a trend, oldest first."""
    items, times = map(np.concatenate, zip(*actions.parts.compute(_counted, types, since), strict=True))
    order = times.argsort(kind="stable")
    return items[order], times[order]


def _counted(actions: Actions, types: ActionTypes, since: int) -> tuple[Indices, Longs]:
    keep = (actions.times >= since) & types.positive(actions) & first_of_the_day(actions)
    return actions.items[keep], actions.times[keep]
