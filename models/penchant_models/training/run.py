"""A whole training run: compare the models on validation, tune the ranker, then fit everything to all the ratings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from penchant_models.config import Algorithm, Params, TrainConfig
from penchant_models.data import Dataset
from penchant_models.errors import ModelError
from penchant_models.evaluation import list_metrics
from penchant_models.evaluation.splits import Holdout, Split
from penchant_models.fitting.base import Tick
from penchant_models.fitting.ranker.ranker_fit import fit_ranker
from penchant_models.parallel import PartitionedDataset
from penchant_models.ranking import Ranker
from penchant_models.rating.model import RatingModel
from penchant_models.recommender import Recommender
from penchant_models.report import Entry, Metrics, Report
from penchant_models.training import blend_tuning, search
from penchant_models.training.calibration import calibrate
from penchant_models.training.search import BUDGETS

Progress = Callable[[float, str], None]

LEAST_HELD = 30  # with fewer held-out ratings, comparing models is noise
MANY_CONTEXTS = 20_000  # past this, settings are compared on a smaller sample, to save time
SHARES = {"fm": 10.0, "cpmf": 2.0, "pmf": 1.5, "baseline": 0.3, "ranker": 3.0}  # of the time, roughly


class Validation(NamedTuple):
    """The split, and the models as they were fitted without its held-out rows. The gate uses them; none is saved."""

    split: Split
    model: RatingModel
    baseline: RatingModel
    ranker: Ranker


@dataclass(frozen=True, repr=False)
class Trained(Recommender):
    """A new version. The gate judges it by its `validation`, which is None if there were too few ratings for one."""

    validation: Validation | None = field(default=None, compare=False)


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
    if not len(data.ratings):
        raise ModelError("there are no ratings to train on")
    algorithms: list[Algorithm] = ["fm", "cpmf", "pmf"] if config.algorithm == "auto" else [config.algorithm]
    algorithms.append("baseline")
    work = sum(SHARES[name] for name in (*algorithms, "ranker"))
    data = data if isinstance(data, PartitionedDataset) else PartitionedDataset.of(data)
    split = Split.of(data.ratings, config.params.seed)
    with threadpool_limits(1):  # the shards use the cores, and BLAS's sums would depend on its thread count
        if len(split.held) < LEAST_HELD:
            return _fit_defaults(data, algorithms, config, Stages(progress, work))
        return _fit_validated(data, split, algorithms, config, Stages(progress, 2 * work))


def warm_up_training() -> None:
    """Compiles the kernels that train, or loads them from Numba's cache, by fitting a toy problem."""
    rows = [(f"{u}", f"{i}", (u + i) % 5, i, {"odd": u % 2 == 1}) for u in range(40) for i in range(u % 4, 24, 3)]
    fit(Dataset.from_rows(rows), TrainConfig(params=Params(sweeps=1, epochs=1), effort="quick"))


def _fit_defaults(
    data: PartitionedDataset, algorithms: list[Algorithm], config: TrainConfig, stages: Stages
) -> Trained:
    models: dict[str, RatingModel] = {}
    entries = []
    for name in algorithms:
        recipe = search.recipes(name, config)[0]
        models[name] = search.train(recipe.start(data, data.ratings), recipe.steps, stages.begin("fitting", name))
        entries.append(Entry(algorithm=name, params={**recipe.params, recipe.unit: recipe.steps}))
    ranker = fit_ranker(data, data.ratings, stages.begin("fitting", "ranker"))
    report = Report(algorithm=algorithms[0], params=entries[0].params, leaderboard=entries)
    return Trained(data.items, models, algorithms[0], ranker, report)


def _fit_validated(
    data: PartitionedDataset, split: Split, algorithms: list[Algorithm], config: TrainConfig, stages: Stages
) -> Trained:
    varied = len(data.ratings.context_table) > MANY_CONTEXTS  # every comparison encodes the sample's contexts again
    sample = split.sample(BUDGETS[config.effort].sample // (6 if varied else 1))
    tried: dict[str, RatingModel] = {}
    models: dict[str, RatingModel] = {}
    entries: dict[str, Entry] = {}
    for name in algorithms:  # one at a time, so that only one trainer's copy of the ratings is in memory
        tried[name], models[name], entries[name] = _validate_and_fit(name, data, split, sample, config, stages)
    best = min(algorithms[:-1], key=lambda name: _rmse(entries[name]))

    tick = stages.begin("validating", "ranker")
    ranker = fit_ranker(data, split.train, lambda done: tick(0.6 * done))
    ranker = blend_tuning.tune(ranker, tried[best], split.train, split.held, config.effort)
    leaderboard = []
    for name in sorted(algorithms, key=lambda name: _rmse(entries[name])):
        tick(0.9)
        leaderboard.append(_with_lists(entries[name], ranker, tried[name], split, config))
    popularity = Entry(algorithm="popularity", metrics=Metrics())
    popular = Ranker.from_counts(split.train.item_counts)
    leaderboard.append(_with_lists(popularity, popular, tried["baseline"], split, config))

    served = next(entry for entry in leaderboard if entry.algorithm == best)
    params = {**served.params, "ranker": ranker.blend.summary()}
    report = Report(algorithm=best, params=params, metrics=served.metrics, leaderboard=leaderboard)
    validation = Validation(split, tried[best], tried["baseline"], ranker)
    tried.clear()
    ranker = fit_ranker(data, data.ratings, stages.begin("fitting", "ranker")).with_blend(ranker.blend)
    return Trained(data.items, models, best, ranker, report, validation)


def _validate_and_fit(
    name: Algorithm, data: PartitionedDataset, split: Split, sample: Holdout, config: TrainConfig, stages: Stages
) -> tuple[RatingModel, RatingModel, Entry]:
    """The model without the held-out ratings, the model with them, and its row of the leaderboard."""
    tick = stages.begin("validating", name)
    found = search.best_of(search.recipes(name, config), data, split.train, sample, tick)
    calibration = calibrate(found.model, sample, lambda: tick(1))
    tried = calibration.apply(found.model)
    params = {**found.params, **{name: value for name, value in calibration.settings.items() if np.isscalar(value)}}
    entry = Entry(algorithm=name, params=params, metrics=split.metrics(tried), learning_curve=found.curve)
    tick = stages.begin("fitting", name)
    found.trainer.move_to(data.ratings)
    return tried, calibration.apply(search.train(found.trainer, found.final_steps, tick)), entry


def _with_lists(entry: Entry, ranker: Ranker, model: RatingModel, split: Split, config: TrainConfig) -> Entry:
    found = list_metrics.measure(ranker, model, split.train, split.held, config.effort)
    if found is None or entry.metrics is None:
        return entry
    figures = {name: float(getattr(found, name)) for name in ("ndcg", "recall", "catalogue_coverage")}
    return entry.model_copy(update={"metrics": entry.metrics.model_copy(update=figures)})


def _rmse(entry: Entry) -> float:
    return np.inf if entry.metrics is None or entry.metrics.rmse is None else entry.metrics.rmse
