"""A generated catalogue of three genres, each with its fans, for the tests of lists."""

from functools import cache

import numpy as np
from scipy.sparse import csr_array

from penchant_models import Dataset, TrainConfig, fit
from penchant_models.fitting.ranker.ranker_fit import action_types, fit_ranker
from penchant_models.parallel import PartitionedDataset

GENRES = ("horror", "comedy", "drama")
PER_GENRE = 40
FEATURES = {f"{genre}-{n}": {"genre": genre} for genre in GENRES for n in range(PER_GENRE)}
ADDED = {**{f"{genre}-new": {"genre": genre} for genre in GENRES}, "blank-new": {}}


def rows(fans: int = 240) -> list[tuple]:
    """A fan rates twelve films of one genre well and six others badly, in any order. Low numbers are popular."""
    random, found = np.random.default_rng(0), []
    popularity = 1 / (np.arange(PER_GENRE) + 6)
    for fan in range(fans):
        for genre in GENRES:
            loved = genre == GENRES[fan % len(GENRES)]
            for n in random.choice(PER_GENRE, 12 if loved else 3, replace=False, p=popularity / popularity.sum()):
                stars = random.choice((3, 4, 5, 5) if loved else (1, 2, 2, 3))
                found.append((str(fan), f"{genre}-{n}", float(stars), int(random.integers(1000))))
    return found


def trained(rows, scale=(1, 5), features=None):
    data = Dataset.from_rows(rows, scale, item_features=features)
    return fit(data, TrainConfig(algorithm="fm", effort="quick"))


def ranker_of(data):
    """Untuned."""
    corpus = PartitionedDataset.of(data)
    return fit_ranker(corpus, corpus.actions, action_types(corpus))


@cache
def films():
    """A version trained with the genres as features, with the `ADDED` items."""
    return trained(rows(), features=FEATURES).with_items(ADDED)


def taste_of(recommender, ratings: dict[str, float]):
    return recommender.taste(recommender.history(ratings))


def matrices(ranker):
    """The sparse item-item weights as dense arrays: matrices × items × items."""
    table, size = ranker.item_item.sparse, ranker.trained
    dense = csr_array((table.values, table.columns, table.starts), (table.height, size)).toarray()
    return dense.reshape(size, -1, size).swapaxes(0, 1)


def names(recommender, ranked) -> list[str]:
    return [recommender.items.ids[item] for item in ranked.items]


def genres(recommender, ranked) -> list[str]:
    return [name.split("-")[0] for name in names(recommender, ranked)]
