"""A grid of user × item blocks, over which SGD runs on many threads and hosts without any two sharing a row.

A host has a span of the users. The items are dealt to the hosts like cards, and passed round once an epoch. Within a
turn, a host's threads do the same with bands of its users and items. Ranges of items would be worse: a catalogue is
often in order of category, and a user's bias would chase one category after another.
"""

import numpy as np

from penchant_models import shards
from penchant_models.data import Floats, Indices, Ratings
from penchant_models.hosts import Each
from penchant_models.kernels.descent import deal, descend
from penchant_models.link import Response
from penchant_models.spread import Spread

Block = tuple[Indices, Indices, Floats]
Blocks = list[list[Block]]  # by band of users, then by band of items
Steps = tuple[Floats, Floats, tuple[float, float, float]]  # the last arguments of `descend`

BLOCK_RATINGS, MOST_BANDS = 30_000, 16


class Grid:
    def __init__(self, ratings: Spread, response: Response, seed: int) -> None:
        hosts = len(ratings.parts)
        bands = min(2 ** int(np.log2(max(len(ratings) / hosts**2 / BLOCK_RATINGS, 1)) / 2), MOST_BANDS)
        self.spans = ratings.spans
        self.parts = ratings.parts.derive(_blocks, response, hosts, bands, Each((seed, host) for host in range(hosts)))

    def epoch(self, users: Floats, items: Floats, steps: Steps) -> None:
        hosts = len(self.parts)
        for turn in range(hosts):
            hands = Each((host + turn) % hosts for host in range(hosts))
            places = list(zip(self.spans, hands, strict=True))
            rows = Each((users[span], np.ascontiguousarray(items[hand::hosts])) for span, hand in places)
            for (span, hand), moved in zip(places, self.parts.ask(_turn, hands, rows, steps), strict=True):
                users[span], items[hand::hosts] = moved


def _blocks(ratings: Ratings, response: Response, hosts: int, bands: int, key: tuple[int, int]) -> Blocks:
    numbers, hands = np.divmod(np.arange(ratings.items.max() + 1, dtype=np.int32), hosts)
    layout = hands * bands + numbers % bands, numbers

    def band(users: tuple[int, int]) -> list[Block]:
        own = ratings.of_users(*users)
        draws = np.random.default_rng((*key, 1, users[0])).integers(2**32, size=len(own), dtype=np.uint32)
        rows = own.offsets, own.items, response.standardise(own.values)
        ends, *dealt = deal(rows, users[0], layout, hosts * bands, draws)
        return list(zip(*(np.split(column, ends[:-1]) for column in dealt), strict=True))

    return shards.run(band, shards.cut(ratings.offsets, bands))


def _turn(blocks: Blocks, hand: int, rows: tuple[Floats, Floats], steps: Steps) -> tuple[Floats, Floats]:
    bands = len(blocks)
    for shift in range(bands):
        apart = [own[hand * bands + (band + shift) % bands] for band, own in enumerate(blocks)]
        shards.run(lambda block: descend(block, rows[0], rows[1], *steps), apart)
    return rows
