"""Distributed SGD (Gemulla et al. 2011): a grid of user × item blocks, in which no two threads share a row.

An executor has a span of the users. Of n executors' items, every n-th one forms a stripe, and each executor takes
each stripe once an epoch. Its threads divide its users and items into bands in the same way. Ranges of items would be
worse: a catalogue is often in order of category, and a user's bias would chase one category after another.
"""

import numpy as np

from penchant_models.data import Floats, Indices, Ratings
from penchant_models.data.response import Response
from penchant_models.kernels.sgd import descend, shuffle_into_blocks
from penchant_models.parallel import PartitionedRatings, PerExecutor, shards

Block = tuple[Indices, Indices, Floats]
Blocks = list[list[Block]]  # by band of users, then by band of items
Steps = tuple[Floats, Floats, tuple[float, float, float]]  # the last arguments of `descend`

BLOCK_RATINGS, MOST_BANDS = 30_000, 16  # smaller blocks can use more threads, which then wait for each other more


class Grid:
    def __init__(self, ratings: PartitionedRatings, response: Response, seed: int) -> None:
        executors = len(ratings.parts)
        bands = min(2 ** int(np.log2(max(len(ratings) / executors**2 / BLOCK_RATINGS, 1)) / 2), MOST_BANDS)
        self.spans = ratings.spans
        self.parts = ratings.parts.persist(
            _blocks, response, executors, bands, PerExecutor((seed, executor) for executor in range(executors))
        )

    def epoch(self, users: Floats, items: Floats, steps: Steps) -> None:
        executors = len(self.parts)
        for turn in range(executors):
            stripes = PerExecutor((executor + turn) % executors for executor in range(executors))
            places = list(zip(self.spans, stripes, strict=True))
            rows = PerExecutor((users[span], np.ascontiguousarray(items[stripe::executors])) for span, stripe in places)
            for (span, stripe), moved in zip(places, self.parts.compute(_turn, stripes, rows, steps), strict=True):
                users[span], items[stripe::executors] = moved


def _blocks(ratings: Ratings, response: Response, executors: int, bands: int, key: tuple[int, int]) -> Blocks:
    numbers, stripes = np.divmod(np.arange(ratings.items.max() + 1, dtype=np.int32), executors)
    layout = stripes * bands + numbers % bands, numbers

    def band(users: tuple[int, int]) -> list[Block]:
        own = ratings.of_users(*users)
        draws = np.random.default_rng((*key, 1, users[0])).integers(2**32, size=len(own), dtype=np.uint32)
        rows = own.offsets, own.items, response.standardise(own.values)
        ends, *shuffled = shuffle_into_blocks(rows, users[0], layout, executors * bands, draws)
        return list(zip(*(np.split(column, ends[:-1]) for column in shuffled), strict=True))

    return shards.run(band, shards.cut(ratings.offsets, bands))


def _turn(blocks: Blocks, stripe: int, rows: tuple[Floats, Floats], steps: Steps) -> tuple[Floats, Floats]:
    bands = len(blocks)
    for shift in range(bands):
        disjoint = [own[stripe * bands + (band + shift) % bands] for band, own in enumerate(blocks)]
        shards.run(lambda block: descend(block, rows[0], rows[1], *steps), disjoint)
    return rows
