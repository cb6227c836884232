"""Ratings generated from known factors, and models fitted to them once for all the tests."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from penchant_models import Dataset, Params, TrainConfig, fit
from penchant_models.data import Ratings

ALGORITHMS = ("pmf", "cpmf", "fm")
NOISE = 0.4


@dataclass(frozen=True)
class World:
    """`truth[u, i]` is the rating before noise. Users and items are named by their numbers."""

    truth: np.ndarray
    rows: list[tuple]

    def data(self, **features) -> Dataset:
        return Dataset.from_rows(self.rows, (1, 5), **features)

    def ratings_of(self, user: int) -> dict[str, float]:
        return {item: rating for name, item, rating, *_ in self.rows if name == str(user)}


@cache
def world(users: int = 300, items: int = 80, each: int = 25, seed: int = 0) -> World:
    random = np.random.default_rng(seed)
    tastes, traits = random.normal(0, 0.6, (users, 3)), random.normal(0, 0.6, (items, 3))
    truth = 3 + random.normal(0, 0.3, (users, 1)) + random.normal(0, 0.3, items) + tastes @ traits.T
    popularity = 1 / (np.arange(items) + 15)
    rows = [
        (str(user), str(item), float(np.clip(truth[user, item] + random.normal(0, NOISE), 1, 5)))
        for user in range(users)
        for item in random.choice(items, each, replace=False, p=popularity / popularity.sum())
    ]
    return World(np.clip(truth, 1, 5), rows)


def quick(data: Dataset, algorithm: str = "auto", **params):
    return fit(data, TrainConfig(algorithm=algorithm, effort="quick", params=Params(**params)))


@cache
def fitted():
    """All the algorithms, fitted to `world()`."""
    return fit(world().data())


def predict_all(recommender, ratings: Ratings, items: int = 80):
    """The predictions for every user of `ratings` and the items named 0, 1, …, as users × items arrays."""
    positions = recommender.items.find(map(str, range(items)))
    users = np.arange(ratings.n_users).repeat(items)
    found = recommender.predict_at(ratings, users, np.tile(positions, ratings.n_users))
    return type(found)(*(column.reshape(-1, items) for column in found))


def rmse(predicted, truth) -> float:
    return float(np.sqrt(np.mean((np.asarray(predicted) - truth) ** 2)))
