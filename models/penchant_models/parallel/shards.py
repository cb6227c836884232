"""Splits rows into shards and runs a kernel over them on every core."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import joblib
import numpy as np

from penchant_models.data import Longs

SHARD_WORK = 7_500  # n shards take n² times this: larger data gets both more shards and larger ones
MOST_SHARDS = 64  # more could use more cores, but each shard has a fixed cost

_threads: int | None = None


def cut(offsets: Longs, count: int) -> list[tuple[int, int]]:
    """Exactly `count` ranges of the rows, with about as many entries each. Some may be empty."""
    cuts = np.searchsorted(offsets, np.linspace(offsets[0], offsets[-1], count + 1)[1:-1])
    return list(pairwise([0, *cuts.tolist(), len(offsets) - 1]))


def split(offsets: Longs, row_work: int = 0) -> list[tuple[int, int]]:
    """Row ranges of about equal work, where a row costs its entries plus `row_work`.

    They depend on the data alone, so the thread count never changes a result.
    """
    offsets = offsets + row_work * np.arange(len(offsets))
    count = min(2 ** round(np.log2(max((offsets[-1] - offsets[0]) / SHARD_WORK, 1)) / 2), MOST_SHARDS)
    return [(first, last) for first, last in cut(offsets, count) if first < last]


def use_threads(count: int) -> None:
    """Runs later shards on this many threads, and not on every core."""
    global _threads
    _threads = count


@cache
def _pool(threads: int | None) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads or joblib.cpu_count(), "shard")  # which heeds affinity and a container's quota


def run[Shard, Result](work: Callable[[Shard], Result], shards: Sequence[Shard]) -> list[Result]:
    """The results in the shards' order. `work` must release the GIL, and must not call `run` itself."""
    return [work(shards[0])] if len(shards) == 1 else list(_pool(_threads).map(work, shards))
