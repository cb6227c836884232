"""A generated shop's log, for the tests of learning from events."""

from functools import cache

import numpy as np

from penchant_models import Dataset, TrainConfig, fit

AISLES, PER_AISLE, START = ("tea", "paint", "wool"), 40, 1_600_000_000


def events(shoppers=300, visits=5):
    """A shopper keeps to one aisle, views its products in turn, and buys one of the last two, or again their staple.

    They also get adverts for products of any aisle, which say nothing about them.
    """
    random, rows = np.random.default_rng(0), []
    for shopper in range(shoppers):
        aisle, staple = AISLES[shopper % len(AISLES)], random.integers(PER_AISLE)
        for time in START + np.sort(random.integers(100 * 86_400, size=visits)):
            first = random.integers(PER_AISLE)
            seen = [f"{aisle}-{(first + step) % PER_AISLE}" for step in range(4)]
            bought = f"{aisle}-{staple}" if random.random() < 0.5 else random.choice(seen[-2:])
            advert = f"{random.choice(AISLES)}-{random.integers(PER_AISLE)}"
            done = [(advert, "advert"), *((item, "view") for item in seen), (bought, "purchase")]
            rows += [(str(shopper), *event, int(time) + 30 * at) for at, event in enumerate(done)]
    return rows


@cache
def shop(*goal):
    return fit(Dataset.from_rows(events=events(), goal=goal), TrainConfig(effort="quick"))
