"""Holds out each user's newest ratings, and measures models on them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Actions, Floats, Mask, Ratings
from penchant_models.parallel import Handles, PartitionedRatings, shards
from penchant_models.rating.model import RatingModel
from penchant_models.rating.prediction import Forecast, Pairs, forecast, predictions
from penchant_models.report import Metrics

HELD_SHARE = 0.1  # more gives steadier figures, about a model that has seen less
EVIDENCE = 0.7  # standard errors by which a setting has to win: more keeps the defaults, less chases noise
MOSTLY_NEW = 0.3  # of the held-out ratings: with more on items that are nearly all held out, tuning has too few
HISTORY_BOUNDS = (0, 5, 20, 100)


def held_out(ratings: Ratings | Actions, seed: int, first_row: int = 0, newest: bool = True) -> Mask:
    """Marks the newest tenth of each user's ratings, at random among equal times. A user's only rating is kept.

    With the `first_row` of a part, the marks are those that it would get within the whole. Without `newest`, any tenth.
    """

    def mark(users: tuple[int, int]) -> Mask:
        own, skipped = ratings.of_users(*users), first_row + int(ratings.offsets[users[0]])
        counts = np.diff(own.offsets)
        wanted = np.where(counts > 1, np.ceil(counts * HELD_SHARE), 0).astype(np.int64)
        starts = np.ones(len(own), np.bool_)
        starts[1:] = newest and own.times[1:] != own.times[:-1]
        starts[own.offsets[:-1][counts > 0]] = True
        keys = np.cumsum(starts, dtype=np.float64)  # equal for one user's equal times
        keys += np.random.Generator(np.random.PCG64(seed).advance(skipped)).random(len(keys)) / 2
        cuts = np.full(len(counts), np.inf)
        cuts[wanted > 0] = np.sort(keys)[(own.offsets[1:] - wanted)[wanted > 0]]
        return np.asarray(keys >= cuts.repeat(counts))

    return np.concatenate(shards.run(mark, shards.split(ratings.offsets)))


def held_ratings(ratings: PartitionedRatings, seed: int) -> Handles[Mask]:
    """Each user's newest. Where those are mostly of items that nobody rated before, as with news, a random tenth."""
    marks = ratings.parts.persist(held_out, seed, ratings.first_rows)
    counts = ratings.where(marks).item_counts
    if counts[counts >= 0.8 * ratings.item_counts.clip(min=10)].sum() <= MOSTLY_NEW * counts.sum():
        return marks
    return ratings.parts.persist(held_out, seed, ratings.first_rows, False)


@dataclass(frozen=True)
class Split:
    """The same users twice: the ratings that a model is told, and those that it has to predict."""

    train: PartitionedRatings
    held: PartitionedRatings
    marks: Handles[Mask]  # of the held ones among all the ratings

    @classmethod
    def of(cls, ratings: PartitionedRatings, seed: int) -> Self:
        marks = held_ratings(ratings, seed)
        return cls(ratings.where(marks.persist(np.logical_not)), ratings.where(marks), marks)

    def sample(self, most: int, held: PartitionedRatings | None = None) -> Holdout:
        """Random users who have held-out ratings, or some of those in `held`, with about `most` ratings in all."""
        held = self.held if held is None else held
        sizes = (np.diff(self.train.offsets) + 20) * (np.diff(held.offsets) > 0)
        users = np.random.default_rng(0).permutation(np.flatnonzero(sizes))
        users = np.sort(users[np.cumsum(sizes[users]) - sizes[users] < most])
        return Holdout(self.train.take(users), held.take(users))

    def metrics(self, model: RatingModel) -> Metrics:
        bands = np.sum(self.train.parts.compute(_tally, self.held.parts, model), axis=0)
        count, squares, misses, covered = bands.sum(axis=0)
        names = [*(f"{low + 1}-{high}" for low, high in pairwise(HISTORY_BOUNDS)), f"{HISTORY_BOUNDS[-1] + 1}+"]
        return Metrics(
            rmse=np.sqrt(squares / count),
            mae=misses / count,
            interval_coverage=covered / count,
            rmse_by_history={
                name: np.sqrt(band[1] / band[0]) for name, band in zip(names, bands, strict=True) if band[0]
            },
        )


@dataclass(frozen=True)
class Holdout:
    """Some users of a split, in this process."""

    train: Ratings
    held: Ratings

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


def mean_and_error(differences: NDArray[Any], users: NDArray[Any] | None = None) -> tuple[float, float]:
    """The mean of paired differences, and its standard error. Those of one user are not taken as independent."""
    mean = float(differences.mean(dtype=np.float64))
    deviations = differences - mean if users is None else np.bincount(users, differences - mean)
    return mean, float(np.sqrt(np.square(deviations).sum())) / len(differences)


def _tally(train: Ratings, held: Ratings, model: RatingModel) -> NDArray[Any]:
    """For each length of history: the held ratings, their squared and absolute errors, and those in their intervals."""
    holdout, truth = Holdout(train, held), held.values
    predicted = predictions(model, holdout.forecast(model))
    misses, covered = np.abs(predicted.rating - truth), (predicted.low <= truth) & (truth <= predicted.high)
    bands = np.searchsorted(HISTORY_BOUNDS[1:], np.diff(train.offsets))[holdout.pairs.users]
    return np.array([np.bincount(bands, terms, len(HISTORY_BOUNDS)) for terms in (None, misses**2, misses, covered)]).T
