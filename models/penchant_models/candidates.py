"""Finds each algorithm's best settings and length of training on validation, then fits it to all the ratings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pydantic import JsonValue

from penchant_models import baseline
from penchant_models.config import Algorithm, Effort, TrainConfig
from penchant_models.data import Dataset, Ratings
from penchant_models.errors import ModelError
from penchant_models.evaluation import Holdout
from penchant_models.fitted import RatingModel
from penchant_models.fm import FmConfig, Sampler
from penchant_models.pmf import Descent, PmfConfig
from penchant_models.report import Point
from penchant_models.training import Trainer

Tick = Callable[[float], None]  # told the share of the work that is done

RANK = 30  # with the two biases, this fills two vector registers
CHECKS = 6  # points on a learning curve


class Budget(NamedTuple):
    sweeps: int
    epochs: int
    regularizations: tuple[float, ...]
    sample: int  # the ratings of the users on whom settings are compared


BUDGETS: dict[Effort, Budget] = {
    "quick": Budget(40, 18, (0.03,), 100_000),
    "normal": Budget(150, 36, (0.03, 0.08), 300_000),
    "thorough": Budget(500, 72, (0.01, 0.03, 0.05, 0.08, 0.12), 1_000_000),
}


class Recipe(NamedTuple):
    """One way to train an algorithm."""

    start: Callable[[Dataset, Ratings], Trainer]
    params: dict[str, JsonValue]
    unit: str  # what the steps are called
    steps: int
    stops_early: bool = False


@dataclass
class Candidate:
    """A recipe, and the model that it gave without the held-out ratings."""

    recipe: Recipe
    trainer: Trainer
    steps: int
    model: RatingModel
    rmse: float
    curve: list[Point] = field(default_factory=list)

    @property
    def params(self) -> dict[str, JsonValue]:
        return {**self.recipe.params, self.recipe.unit: self.steps}


def recipes(algorithm: Algorithm, config: TrainConfig) -> list[Recipe]:
    """What to try. The first is used when there are too few ratings to compare them."""
    params, budget = config.params, BUDGETS[config.effort]
    rank = params.rank or RANK
    if algorithm == "baseline":
        return [Recipe(baseline.Baseline, {}, "rounds", baseline.ROUNDS)]
    if algorithm == "fm":
        sweeps = params.sweeps or budget.sweeps
        fm = FmConfig(rank=rank, burn_in=sweeps // 6, seed=params.seed)
        return [Recipe(lambda data, ratings: Sampler(data, ratings, fm), fm.model_dump(), "sweeps", sweeps)]

    def pmf_recipe(regularization: float) -> Recipe:
        chosen = {"rank": rank, "regularization": regularization, "constrained": algorithm == "cpmf"}
        pmf = PmfConfig.model_validate(params.model_dump(include=set(PmfConfig.model_fields)) | chosen)
        epochs = params.epochs or budget.epochs
        return Recipe(lambda data, ratings: Descent(data, ratings, pmf), pmf.model_dump(), "epochs", epochs, True)

    return [*map(pmf_recipe, budget.regularizations if params.regularization is None else [params.regularization])]


def search(options: list[Recipe], data: Dataset, train: Ratings, sample: Holdout, tick: Tick) -> Candidate:
    """Trains on `train`, and keeps the recipe that does best on `sample`."""
    best = None
    for number, recipe in enumerate(options):
        found = _follow(
            recipe, recipe.start(data, train), sample, lambda done, n=number: tick((n + done) / len(options))
        )
        if found and (best is None or found.rmse < best.rmse):
            best = found
    if best is None:
        raise _diverged()
    return best


def train(trainer: Trainer, steps: int, tick: Tick) -> RatingModel:
    for step in range(steps):
        tick(step / steps)
        trainer.step()
    if (model := _sound_model(trainer)) is None:
        raise _diverged()
    return model


def _follow(recipe: Recipe, trainer: Trainer, sample: Holdout, tick: Tick) -> Candidate | None:
    """Records the learning curve, and stops early where the recipe allows. None if the training diverged at once."""
    best, curve = None, list[Point]()
    checks = set(np.ceil(np.linspace(0, recipe.steps, CHECKS + 1)).astype(int).tolist())
    for step in range(1, recipe.steps + 1):
        tick(step / recipe.steps)
        trainer.step()
        if step in checks:
            model = _sound_model(trainer)
            if model is None or not np.isfinite(rmse := sample.rmse(model)):
                break
            curve.append(Point(step=step, rmse=rmse))
            if recipe.stops_early and best and rmse > best.rmse:
                break
            best = Candidate(recipe, trainer, step, model, rmse, curve)
    return best


def _sound_model(trainer: Trainer) -> RatingModel | None:
    with np.errstate(all="ignore"):
        model = trainer.model()
    return model if model.is_finite() else None


def _diverged() -> ModelError:
    return ModelError("training diverged: the factors are no longer finite; try a lower learning_rate")
