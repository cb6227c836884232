"""A whole training run: validate the rating models and the ranker, then fit everything to all the data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from penchant_models.config import Algorithm, Params, TrainConfig
from penchant_models.data import Dataset
from penchant_models.errors import ModelError
from penchant_models.evaluation.list_metrics import ListMetrics
from penchant_models.evaluation.recent import describe_recent
from penchant_models.evaluation.splits import Holdout, Split
from penchant_models.fitting.base import Tick
from penchant_models.parallel import PartitionedDataset
from penchant_models.rating.model import RatingModel
from penchant_models.recommender import Recommender
from penchant_models.report import LIST_BASELINES, RANKER, Entry, Metrics, Report
from penchant_models.training import search
from penchant_models.training.calibration import calibrate
from penchant_models.training.ranking import Validated, train_ranker
from penchant_models.training.search import BUDGETS

Progress = Callable[[float, str], None]

LEAST_HELD = 30  # with fewer held-out ratings, comparing models is noise
MANY_CONTEXTS = 20_000  # past this, settings are compared on a smaller sample, to save time
SHARES = {"fm": 10.0, "cpmf": 2.0, "pmf": 1.5, "baseline": 0.3, RANKER: 14.0}  # of the time, roughly


class Validation(NamedTuple):
    """The split of the ratings, and the models as they were fitted without its held-out rows."""

    split: Split
    model: RatingModel
    baseline: RatingModel


@dataclass(frozen=True, repr=False)
class Trained(Recommender):
    """A new version, with what the gate judges its ratings and its lists by. Either is None with too little data."""

    validation: Validation | None = field(default=None, compare=False)
    replayed: Validated | None = field(default=None, compare=False)


class Fitted(NamedTuple):
    model: RatingModel
    entry: Entry
    tried: RatingModel | None = None  # as it was without the held-out ratings


class Stages:
    """Turns the progress within each stage into that of the whole run."""

    def __init__(self, progress: Progress, total: float) -> None:
        self.progress, self.total, self.done = progress, total, 0.0

    def begin(self, verb: str, subject: str) -> Tick:
        start, share = self.done, SHARES[subject] / self.total
        self.done += share

        def tick(done: float) -> None:
            self.progress(min(start + share * done, 1.0), f"{verb} {subject}")

        tick(0)
        return tick


def fit(
    data: Dataset | PartitionedDataset, config: TrainConfig | None = None, progress: Progress = lambda *_: None
) -> Trained:
    """Trains what `config` asks for. `progress` gets the share done and the stage, and may raise to cancel."""
    config = config or TrainConfig()
    data = data if isinstance(data, PartitionedDataset) else PartitionedDataset.of(data)
    algorithms = _algorithms(data, config)
    stages = Stages(progress, 2 * sum(SHARES[name] for name in algorithms) + SHARES[RANKER])
    with threadpool_limits(1):  # the shards use the cores, and BLAS's sums would depend on its thread count
        fitted, split = _fit_rating_models(data, algorithms, config, stages)
        ranked = sorted(fitted, key=lambda name: _rmse(fitted[name].entry))
        best = next((name for name in ranked if name != "baseline"), RANKER)
        # The network learns beside the model of validation, which has not seen any user's newest ratings.
        tried = {name: fitted[name].tried if name in fitted else None for name in (best, *ranked)}
        ranker, replayed, lists = train_ranker(data, config, tried, stages.begin("fitting", RANKER))

    entries = [fitted[name].entry for name in ranked] or [Entry(algorithm=RANKER)]
    entries += [Entry(algorithm=name) for name in LIST_BASELINES if name in lists]
    leaderboard = [_with_lists(entry, lists.get(entry.algorithm)) for entry in entries]
    served = next(entry for entry in leaderboard if entry.algorithm == best)
    params = {**served.params, RANKER: ranker.summary()}
    report = Report(
        algorithm=best,
        params=params,
        metrics=served.metrics,
        leaderboard=leaderboard,
        recent=describe_recent(data, ranker),
    )
    model, baseline = tried[best], tried.get("baseline")
    validation = Validation(split, model, baseline) if split and model and baseline else None
    models = {name: one.model for name, one in fitted.items()}
    return Trained(data.items, models, best, ranker, report, validation, replayed)


def warm_up_training() -> None:
    """Compiles the kernels that train, or loads them from Numba's cache, by fitting a toy problem."""
    rows = [(f"{u}", f"{i}", (u + i) % 5, i, {"odd": u % 2 == 1}) for u in range(40) for i in range(u % 4, 24, 3)]
    events = [(f"{u}", f"{(u + at) % 24}", "view", at - 200) for u in range(40) for at in range(150)]
    fit(Dataset.from_rows(rows, events=events), TrainConfig(params=Params(sweeps=1, epochs=1), effort="quick"))


def _algorithms(data: PartitionedDataset, config: TrainConfig) -> list[Algorithm]:
    if len(data.ratings):
        return ["fm", "cpmf", "pmf", "baseline"] if config.algorithm == "auto" else [config.algorithm, "baseline"]
    if not len(data.actions):
        raise ModelError("there are no ratings or events to train on")
    if config.algorithm != "auto":
        raise ModelError(f"there are no ratings to train {config.algorithm} on; `auto` learns from events alone")
    return []


def _fit_rating_models(
    data: PartitionedDataset, algorithms: list[Algorithm], config: TrainConfig, stages: Stages
) -> tuple[dict[str, Fitted], Split | None]:
    """One at a time, so that only one trainer's copy of the ratings is in memory."""
    split = Split.of(data.ratings, config.params.seed) if algorithms else None
    if split is None or len(split.held) < LEAST_HELD:
        return {name: _fit_defaults(name, data, config, stages) for name in algorithms}, None
    varied = len(data.ratings.context_table) > MANY_CONTEXTS  # every comparison encodes the sample's contexts again
    sample = split.sample(BUDGETS[config.effort].sample // (6 if varied else 1))
    return {name: _validate_and_fit(name, data, split, sample, config, stages) for name in algorithms}, split


def _fit_defaults(name: Algorithm, data: PartitionedDataset, config: TrainConfig, stages: Stages) -> Fitted:
    recipe = search.recipes(name, config)[0]
    model = search.train(recipe.start(data, data.ratings), recipe.steps, stages.begin("fitting", name))
    return Fitted(model, Entry(algorithm=name, params={**recipe.params, recipe.unit: recipe.steps}))


def _validate_and_fit(
    name: Algorithm, data: PartitionedDataset, split: Split, sample: Holdout, config: TrainConfig, stages: Stages
) -> Fitted:
    tick = stages.begin("validating", name)
    found = search.best_of(search.recipes(name, config), data, split.train, sample, tick)
    calibration = calibrate(found.model, sample, lambda: tick(1))
    tried = calibration.apply(found.model)
    params = {**found.params, **{name: value for name, value in calibration.settings.items() if np.isscalar(value)}}
    entry = Entry(algorithm=name, params=params, metrics=split.metrics(tried), learning_curve=found.curve)
    tick = stages.begin("fitting", name)
    found.trainer.move_to(data.ratings)
    return Fitted(calibration.apply(search.train(found.trainer, found.final_steps, tick)), entry, tried)


def _with_lists(entry: Entry, found: ListMetrics | None) -> Entry:
    if found is None:
        return entry
    figures = {name: float(getattr(found, name)) for name in ("ndcg", "recall", "catalogue_coverage")}
    figures["ndcg_error"] = float(found.gains.std() / np.sqrt(len(found.gains)))
    return entry.model_copy(update={"metrics": (entry.metrics or Metrics()).model_copy(update=figures)})


def _rmse(entry: Entry) -> float:
    return np.inf if entry.metrics is None or entry.metrics.rmse is None else entry.metrics.rmse
