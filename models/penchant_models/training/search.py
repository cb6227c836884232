"""Finds each algorithm's best settings and length of training on validation, then fits it to all the ratings."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import JsonValue

from penchant_models.config import Algorithm, Effort, Params, TrainConfig
from penchant_models.data import Floats
from penchant_models.errors import ModelError
from penchant_models.evaluation.splits import Holdout
from penchant_models.fitting import baseline
from penchant_models.fitting.base import Tick, Trainer
from penchant_models.fitting.fm.sampler import FmConfig, GibbsSampler
from penchant_models.fitting.pmf.trainer import PmfConfig, PmfTrainer
from penchant_models.parallel import PartitionedDataset, PartitionedRatings
from penchant_models.rating.model import RatingModel
from penchant_models.report import Point

CHECKS = 6  # points on a learning curve: more can stop sooner, but each costs a pass over the sample
PILOT = 3  # a setting that is behind at this point is dropped: earlier saves time, and loses slow starters
WORTHWHILE = 6e-4  # the least gain in standardised squared error for which training goes on; less runs longer


class Budget(NamedTuple):
    sweeps: int
    epochs: int
    ranks: tuple[int, ...]  # with the two biases, each fills whole vector registers
    regularizations: tuple[float, ...]
    sample: int  # the ratings of the users on whom settings are compared


BUDGETS: dict[Effort, Budget] = {
    "quick": Budget(30, 12, (30,), (0.03,), 100_000),
    "normal": Budget(96, 24, (30, 14), (0.03, 0.07), 300_000),
    "thorough": Budget(300, 60, (30, 62, 14), (0.03, 0.015, 0.05, 0.1), 1_000_000),
}


class Recipe(NamedTuple):
    """One way to train an algorithm."""

    start: Callable[[PartitionedDataset, PartitionedRatings], Trainer]
    params: dict[str, JsonValue]
    unit: str  # what the steps are called
    steps: int
    stops_early: bool = False
    final_factor: int = 1  # how many times longer the fit to all the ratings runs


class Attempt(NamedTuple):
    """A recipe, and the model that it gave without the held-out ratings."""

    recipe: Recipe
    trainer: Trainer
    steps: int
    model: RatingModel
    errors: Floats
    curve: list[Point]

    @property
    def final_steps(self) -> int:
        return self.steps * self.recipe.final_factor

    @property
    def params(self) -> dict[str, JsonValue]:
        return {**self.recipe.params, self.recipe.unit: self.final_steps}


def recipes(algorithm: Algorithm, config: TrainConfig) -> list[Recipe]:
    """What to try. The first is kept unless another is clearly better."""
    params, budget = config.params, BUDGETS[config.effort]
    ranks = (params.rank,) if params.rank else budget.ranks
    if algorithm == "baseline":
        return [Recipe(baseline.BaselineTrainer, {}, "rounds", baseline.ROUNDS)]
    if algorithm == "fm":
        # The sampler shrinks the factors that it does not need, so a lower rank is not worth the time to try.
        return [_fm_recipe(params, budget, rank) for rank in ranks if rank >= ranks[0]]
    usual, *others = budget.regularizations if params.regularization is None else (params.regularization,)
    grid = [(rank, usual) for rank in ranks] + [(ranks[0], other) for other in others]
    return [_pmf_recipe(params, budget, algorithm == "cpmf", *choice) for choice in grid]


def recipe_of(algorithm: str, found: Mapping[str, Any]) -> Recipe:
    """From a leaderboard's `params`. The sampler averages as many sweeps as it ran in validation."""
    if algorithm == "baseline":
        return recipes("baseline", TrainConfig())[0]
    if algorithm == "fm":
        sampler = FmConfig(**{name: found[name] for name in FmConfig.model_fields})
        return Recipe(partial(GibbsSampler, config=sampler), {}, "sweeps", sampler.burn_in + found["sweeps"] // 2)
    config = PmfConfig(**{name: found[name] for name in PmfConfig.model_fields})
    return Recipe(partial(PmfTrainer, config=config), {}, "epochs", found["epochs"])


def best_of(
    options: list[Recipe], data: PartitionedDataset, train: PartitionedRatings, sample: Holdout, tick: Tick
) -> Attempt:
    """Trains on `train`, and keeps the recipe that does best on `sample`."""
    best = None
    for number, recipe in enumerate(options):
        share = partial(_share, tick, number, len(options))
        found = _follow(recipe, recipe.start(data, train), sample, best, share)
        if found and (best is None or sample.is_better(found.errors, best.errors)):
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


def _fm_recipe(params: Params, budget: Budget, rank: int) -> Recipe:
    sweeps, chosen = params.sweeps or budget.sweeps, params.sweeps is None
    config = FmConfig(rank=rank, burn_in=sweeps // 4, seed=params.seed)
    return Recipe(
        partial(GibbsSampler, config=config), config.model_dump(), "sweeps", sweeps, chosen, 2 if chosen else 1
    )


def _pmf_recipe(params: Params, budget: Budget, constrained: bool, rank: int, regularization: float) -> Recipe:
    given = params.model_dump(include={"learning_rate", "biases", "seed"})
    config = PmfConfig(constrained=constrained, rank=rank, regularization=regularization, **given)
    epochs, chosen = params.epochs or budget.epochs, params.epochs is None
    return Recipe(partial(PmfTrainer, config=config), config.model_dump(), "epochs", epochs, chosen)


def _follow(recipe: Recipe, trainer: Trainer, sample: Holdout, rival: Attempt | None, tick: Tick) -> Attempt | None:
    """Trains until the learning curve is clearly flat. None if it diverges at once, or stays behind the rival's."""
    best, curve = None, list[Point]()
    checks = set(np.ceil(np.linspace(0, recipe.steps, CHECKS + 1)).astype(int).tolist())
    for step in range(1, recipe.steps + 1):
        tick(step / recipe.steps)
        trainer.step()
        if step not in checks:
            continue
        model = _sound_model(trainer)
        if model is None or not np.isfinite(errors := sample.errors(model)).all():
            break
        curve.append(Point(step=step, rmse=float(np.sqrt(errors.mean())) * model.deviation))
        if rival and len(curve) == PILOT and curve[-1].rmse > rival.curve[:PILOT][-1].rmse:
            return None
        latest = Attempt(recipe, trainer, step, model, errors, curve)
        if best and recipe.stops_early and len(curve) >= PILOT and sample.is_better(best.errors, errors + WORTHWHILE):
            return min(best, latest, key=lambda candidate: float(candidate.errors.mean()))
        best = latest
    return best


def _share(tick: Tick, number: int, count: int, done: float) -> None:
    tick((number + done) / count)


def _sound_model(trainer: Trainer) -> RatingModel | None:
    with np.errstate(all="ignore"):
        model = trainer.model()
    return model if model.is_finite() else None


def _diverged() -> ModelError:
    return ModelError("training diverged: the factors are no longer finite; try a lower learning_rate")
