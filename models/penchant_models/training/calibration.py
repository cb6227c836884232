"""Tunes, on validation, what needs no refit: the fold-in's settings, the link and the intervals."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from penchant_models.data import Floats
from penchant_models.evaluation.splits import Holdout
from penchant_models.kernels.folding import HABITS
from penchant_models.rating.link import STEPS, Link
from penchant_models.rating.model import RatingModel

COVERAGE = 0.805  # a little over the promise, because later ratings are harder than validation's
PLAIN_WEIGHT = 1000  # the plain link counts as this many ratings: more resists noise, less follows the data
BINS = 64  # groups of ratings that the link is fitted to: more is finer, and noisier
FOLDS, HABIT_PENALTIES = 5, (20.0, 100.0, 500.0)  # cross-validation picks one of these ridge penalties

# Coordinate search: from a setting's default, the values of each direction are tried in order for as long as they help.
TIME_SEARCH: dict[str, list[Sequence[float]]] = {
    "drift": [(0.05, 0.15, 0.4)],
    "recency": [(0.003, 0.01, 0.03)],
    "fade": [(0.15, 0.4), (0.015,)],
    "carry": [(1.0,), (0.4,)],
}
CONTEXT_SEARCH: dict[str, list[Sequence[float]]] = {"echo": [(0.1, 0.3, 1)]}
SEARCH: dict[str, list[Sequence[float]]] = {
    "adaptation": [(0.5, 1)],
    "shrinkage": [(1.6, 2.5, 5), (0.6, 0.3)],
    "bias_shrinkage": [(2, 4), (0.5, 0.25)],
    "doubt": [(0.4, 0.1, 0), (2, 4)],
}


class Calibration(NamedTuple):
    settings: dict[str, Any]  # those that differ from the trainer's
    link: Link

    @classmethod
    def of(cls, model: RatingModel) -> Self:
        """What was tuned for the model."""
        tuned = {*TIME_SEARCH, *CONTEXT_SEARCH, *SEARCH, "lift", "stretch"}
        return cls(model.settings.model_dump(include=tuned), model.link)

    def apply(self, model: RatingModel) -> RatingModel:
        return replace(_with_settings(model, self.settings), link=self.link)


def calibrate(model: RatingModel, holdout: Holdout, tick: Callable[[], None]) -> Calibration:
    settings: dict[str, Any] = _tune_fold_in(model, holdout, tick)
    settings |= _fit_habits(_with_settings(model, settings), holdout)
    forecast, truth = holdout.forecast(_with_settings(model, settings)), holdout.held.values
    link = _fit_likes(_fit_steps(model.link, forecast.scores, truth), forecast.scores, truth >= model.liked)
    reach = np.quantile(np.abs(link.rating(forecast.scores) - truth) / forecast.spreads, COVERAGE) / model.deviation
    return Calibration(settings, link.model_copy(update={"reach": float(reach)}))


def _with_settings(model: RatingModel, settings: dict[str, Any]) -> RatingModel:
    return replace(model, settings=model.settings.model_copy(update=settings))


def _tune_fold_in(model: RatingModel, holdout: Holdout, tick: Callable[[], None]) -> dict[str, float]:
    chosen: dict[str, float] = {}
    errors = holdout.errors(model)
    timed, has_contexts = holdout.train.is_timed(), holdout.train.contexts.any()
    for name, directions in (
        (TIME_SEARCH if timed else {}) | (CONTEXT_SEARCH if has_contexts else {}) | SEARCH
    ).items():
        for values in directions:
            for value in values:
                tick()
                trial = holdout.errors(_with_settings(model, chosen | {name: value}))
                if not holdout.is_better(trial, errors):
                    break
                chosen[name], errors = value, trial
            if name in chosen:
                break
    return chosen


def _fit_habits(model: RatingModel, holdout: Holdout) -> dict[str, list[float]]:
    """Corrects f to f (1 + stretch·h) + lift·h, where h describes how the user uses the scale, by ridge regression.

    The penalty is the one that does best across folds of users, and there is no correction unless that beats none.
    """
    users, scores = holdout.pairs.users, holdout.forecast(model, spreads=False).scores
    habits = model.fold_in(holdout.train).summaries[users, :HABITS].astype(np.float64)
    below, predicted, above = (model.link.rating(scores + shift) / model.deviation for shift in (-0.25, 0, 0.25))
    design = np.hstack((habits, habits * scores[:, None])) * ((above - below) / 0.5)[:, None]
    misses = holdout.held.values / model.deviation - predicted
    folds = [users % FOLDS == fold for fold in range(FOLDS)]
    grams = np.array([design[rows].T @ design[rows] for rows in folds])
    moments = np.array([design[rows].T @ misses[rows] for rows in folds])

    def solve(penalty: float, used: NDArray[np.bool_]) -> NDArray[Any]:
        return np.linalg.solve(grams[used].sum(axis=0) + penalty * np.eye(2 * HABITS), moments[used].sum(axis=0))

    def errors(penalty: float) -> Floats:
        weights = np.array([solve(penalty, np.arange(FOLDS) != fold) for fold in range(FOLDS)])
        return np.asarray((misses - np.einsum("ij,ij->i", design, weights[users % FOLDS])) ** 2, np.float32)

    penalty = min(HABIT_PENALTIES, key=lambda penalty: float(errors(penalty).mean()))
    if not holdout.is_better(errors(penalty), np.square(misses)):
        return {}
    weights = solve(penalty, np.ones(FOLDS, np.bool_))
    return {"lift": weights[:HABITS].tolist(), "stretch": weights[HABITS:].tolist()}


def _binned(scores: Floats, targets: NDArray[Any], plain: Callable[[Any], Floats]) -> tuple[Any, Any, Any]:
    """Groups of ratings with like scores: their score, target and size. Targets are drawn towards the plain curve."""
    order = np.argsort(scores)
    groups = np.array_split(order, min(BINS, len(order)))
    centres = np.array([scores[group].mean(dtype=np.float64) for group in groups])
    means = np.array([targets[group].mean(dtype=np.float64) for group in groups])
    trust = len(scores) / (len(scores) + PLAIN_WEIGHT)
    return centres, trust * means + (1 - trust) * plain(centres), np.array([len(group) for group in groups])


def _fit_steps(link: Link, scores: Floats, ratings: Floats) -> Link:
    """Moves the steps by damped Gauss-Newton. The penalty lets them shift and stretch, and resists finer changes."""
    if link.high == link.low:
        return link
    centres, means, sizes = _binned(scores, ratings, link.rating)
    shares, start = (means - link.low) / (link.high - link.low), np.array(link.steps)
    bends = np.diff(np.eye(STEPS), 2, axis=0)
    penalty = 0.002 * np.eye(STEPS) + 0.5 * bends.T @ bends
    steps = start.copy()
    for _ in range(12):
        climbed = expit((centres[:, None] - steps) / link.softness)
        slopes = -climbed * (1 - climbed) / (link.softness * STEPS)
        gradient = slopes.T @ (sizes * (shares - climbed.mean(axis=1))) - penalty @ (steps - start)
        move = np.linalg.solve(slopes.T @ (sizes[:, None] * slopes) + penalty, gradient)
        steps += move / max(1, np.abs(move).max() / link.softness)
    return link.model_copy(update={"steps": steps.tolist()})


def _fit_likes(link: Link, scores: Floats, liked: NDArray[np.bool_]) -> Link:
    """Logistic regression on the score, by Newton's method. The chance never falls as the score rises."""
    centres, shares, sizes = _binned(scores, liked, link.likes)
    design = np.column_stack((centres, np.ones_like(centres)))
    start = np.array([1, -link.like_step]) / link.like_softness
    weights = start.copy()
    for _ in range(12):
        chances = expit(design @ weights)
        curvature = design.T @ ((sizes * chances * (1 - chances))[:, None] * design) + np.eye(2)
        move = np.linalg.solve(curvature, design.T @ (sizes * (shares - chances)) - (weights - start))
        weights += move / max(1, np.abs(move).max())
    slope = max(float(weights[0]), 0.2)
    return link.model_copy(update={"like_step": -float(weights[1]) / slope, "like_softness": 1 / slope})
