"""Holds out each user's newest ratings, and measures models on them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Floats, Mask, Ratings
from penchant_models.fitted import RatingModel
from penchant_models.prediction import Forecast, Pairs, forecast, predictions
from penchant_models.report import Metrics

HELD_SHARE = 0.1
EVIDENCE = 0.7  # standard errors by which a choice has to win
HISTORY_BOUNDS = (0, 5, 20, 100)


def newest(ratings: Ratings, seed: int) -> Mask:
    """Marks the newest tenth of each user's ratings, at random among equal times. A user's only rating is kept."""
    counts = np.diff(ratings.offsets)
    wanted = np.where(counts > 1, np.ceil(counts * HELD_SHARE), 0).astype(np.int64)
    starts = np.ones(len(ratings), np.bool_)
    starts[1:] = ratings.times[1:] != ratings.times[:-1]
    starts[ratings.offsets[:-1][counts > 0]] = True
    keys = np.cumsum(starts, dtype=np.float64)  # equal for one user's equal times
    keys += np.random.default_rng(seed).random(len(keys), np.float32) / 2
    cuts = np.full(len(counts), np.inf)
    cuts[wanted > 0] = np.sort(keys)[(ratings.offsets[1:] - wanted)[wanted > 0]]
    return np.asarray(keys >= cuts.repeat(counts))


@dataclass(frozen=True)
class Holdout:
    """The same users twice: the ratings that a model is told, and those that it has to predict."""

    train: Ratings
    held: Ratings

    @classmethod
    def split(cls, ratings: Ratings, held: Mask) -> Self:
        return cls(ratings.where(~held), ratings.where(held))

    def sample(self, most: int) -> Self:
        """Random users who have held-out ratings, with about `most` ratings between them."""
        sizes = (np.diff(self.train.offsets) + 20) * (np.diff(self.held.offsets) > 0)
        users = np.random.default_rng(0).permutation(np.flatnonzero(sizes))
        users = np.sort(users[np.cumsum(sizes[users]) - sizes[users] < most])
        return type(self)(self.train.take(users), self.held.take(users))

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs.rated_in(self.held)

    def forecast(self, model: RatingModel, spreads: bool = True) -> Forecast:
        return forecast(model, self.train, self.pairs, spreads)

    def errors(self, model: RatingModel) -> Floats:
        """The squared error of each held-out rating, in standardised units."""
        misses = model.link.rating(self.forecast(model, spreads=False).scores) - self.held.values
        return np.square(misses / np.float32(model.deviation))

    def is_better(self, errors: Floats, others: Floats) -> bool:
        """Whether the first errors are lower by more than noise is likely to make them."""
        gain, error = mean_and_error(others - errors, self.pairs.users)
        return gain > EVIDENCE * error

    def metrics(self, model: RatingModel) -> Metrics:
        predicted, truth = predictions(model, self.forecast(model)), self.held.values
        misses = (predicted.rating - truth).astype(np.float64)
        history = np.diff(self.train.offsets)[self.pairs.users]
        bands = {f"{low + 1}-{high}": (low < history) & (history <= high) for low, high in pairwise(HISTORY_BOUNDS)}
        bands[f"{HISTORY_BOUNDS[-1] + 1}+"] = history > HISTORY_BOUNDS[-1]
        return Metrics(
            rmse=np.sqrt(np.mean(misses**2)),
            mae=np.abs(misses).mean(),
            interval_coverage=np.mean((predicted.low <= truth) & (truth <= predicted.high)),
            rmse_by_history={name: np.sqrt(np.mean(misses[rows] ** 2)) for name, rows in bands.items() if rows.any()},
        )


def mean_and_error(differences: NDArray[Any], users: NDArray[Any] | None = None) -> tuple[float, float]:
    """The mean of paired differences, and its standard error. Those of one user are not taken as independent."""
    mean = float(differences.mean(dtype=np.float64))
    deviations = differences - mean if users is None else np.bincount(users, differences - mean)
    return mean, float(np.sqrt(np.square(deviations).sum())) / len(differences)
