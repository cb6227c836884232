"""A whole training run: compare the models on validation, tune the ranker, then fit everything to all the ratings."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from penchant_models import baseline, candidates, list_metrics, ranker_fit, ranker_tuning
from penchant_models.calibration import calibrate
from penchant_models.candidates import BUDGETS
from penchant_models.config import Algorithm, Params, TrainConfig
from penchant_models.data import Dataset, IdMap, Scale
from penchant_models.errors import ModelError
from penchant_models.evaluation import Holdout, Split
from penchant_models.fitted import RatingModel
from penchant_models.kernels.digits import whole_numbers
from penchant_models.lists import Query
from penchant_models.ranker import Ranker
from penchant_models.recommender import Recommender, Trial
from penchant_models.report import Entry, Metrics, Report
from penchant_models.spread import Corpus
from penchant_models.training import Tick

Progress = Callable[[float, str], None]

LEAST_HELD = 30  # with fewer held-out ratings, comparing models is noise
MANY_CONTEXTS = 20_000
SHARES = {"fm": 10.0, "cpmf": 2.0, "pmf": 1.5, "baseline": 0.3, "ranker": 3.0}  # of the time, roughly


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


def fit(data: Dataset | Corpus, config: TrainConfig | None = None, progress: Progress = lambda *_: None) -> Recommender:
    """Trains what `config` asks for. `progress` gets the share done and the stage, and may raise to cancel."""
    config = config or TrainConfig()
    if not len(data.ratings):
        raise ModelError("there are no ratings to train on")
    algorithms: list[Algorithm] = ["fm", "cpmf", "pmf"] if config.algorithm == "auto" else [config.algorithm]
    algorithms.append("baseline")
    work = sum(SHARES[name] for name in (*algorithms, "ranker"))
    data = data if isinstance(data, Corpus) else Corpus.of(data)
    split = Split.of(data.ratings, config.params.seed)
    with threadpool_limits(1):  # the shards use the cores, and BLAS's sums would depend on its thread count
        if len(split.held) < LEAST_HELD:
            return _fit_blind(data, algorithms, config, Stages(progress, work))
        return _fit_validated(data, split, algorithms, config, Stages(progress, 2 * work))


def from_counts(items: IdMap, counts: ArrayLike, means: ArrayLike, scale: Scale) -> Recommender:
    """What serves before the first training run: popular, well-rated items, from each one's count and mean rating."""
    models = {"baseline": baseline.from_means(counts, means, scale)}
    return Recommender(items, models, "baseline", ranker_fit.from_counts(counts), Report(algorithm="baseline"))


def warm_up(training: bool) -> None:
    """Compiles the kernels, or loads them from Numba's cache, by using each on a toy problem."""
    if training:
        rows = [(f"{u}", f"{i}", (u + i) % 5, i, {"odd": u % 2 == 1}) for u in range(40) for i in range(u % 4, 24, 3)]
        toy = fit(Dataset.from_rows(rows), TrainConfig(params=Params(sweeps=1, epochs=1), effort="quick"))
    else:
        toy = from_counts(IdMap(map(str, range(24))), range(24, 0, -1), [1, 2, 3, 4] * 6, Scale(0, 4))
    whole_numbers("0")
    toy.predict({"0": 3}, ["1"])
    taste = toy.taste(toy.history({"0": 3}))
    for query in (Query(n=2), Query(n=2, order="rating"), Query(n=2, diversity=0.5)):
        toy.explain(taste, toy.top([taste], query).items, query)
    toy.top_for_each(taste.ratings, Query(n=1))  # its kernel runs only if there are more items than a first shortlist
    toy.similar_to(0, Query(n=2))
    toy.questions(taste, Query(n=2))


def _fit_blind(data: Corpus, algorithms: list[Algorithm], config: TrainConfig, stages: Stages) -> Recommender:
    models: dict[str, RatingModel] = {}
    entries = []
    for name in algorithms:
        recipe = candidates.recipes(name, config)[0]
        models[name] = candidates.train(recipe.start(data, data.ratings), recipe.steps, stages.begin("fitting", name))
        entries.append(Entry(algorithm=name, params={**recipe.params, recipe.unit: recipe.steps}))
    ranker = ranker_fit.fit(data, data.ratings, stages.begin("fitting", "ranker"))
    report = Report(algorithm=algorithms[0], params=entries[0].params, leaderboard=entries)
    return Recommender(data.items, models, algorithms[0], ranker, report)


def _fit_validated(
    data: Corpus, split: Split, algorithms: list[Algorithm], config: TrainConfig, stages: Stages
) -> Recommender:
    varied = len(data.ratings.context_table) > MANY_CONTEXTS  # every comparison encodes the sample's contexts again
    sample = split.sample(BUDGETS[config.effort].sample // (6 if varied else 1))
    tried: dict[str, RatingModel] = {}
    models: dict[str, RatingModel] = {}
    entries: dict[str, Entry] = {}
    for name in algorithms:  # one at a time, so that only one trainer's copy of the ratings is in memory
        tried[name], models[name], entries[name] = _validate_and_fit(name, data, split, sample, config, stages)
    best = min(algorithms[:-1], key=lambda name: _rmse(entries[name]))

    tick = stages.begin("validating", "ranker")
    ranker = ranker_fit.fit(data, split.train, lambda done: tick(0.6 * done))
    ranker = ranker_tuning.tune(ranker, tried[best], split.train, split.held, config.effort)
    leaderboard = []
    for name in sorted(algorithms, key=lambda name: _rmse(entries[name])):
        tick(0.9)
        leaderboard.append(_with_lists(entries[name], ranker, tried[name], split, config))
    popularity = Entry(algorithm="popularity", metrics=Metrics())
    popular = ranker_fit.from_counts(split.train.item_counts)
    leaderboard.append(_with_lists(popularity, popular, tried["baseline"], split, config))

    served = next(entry for entry in leaderboard if entry.algorithm == best)
    params = {**served.params, "ranker": ranker.settings.summary()}
    report = Report(algorithm=best, params=params, metrics=served.metrics, leaderboard=leaderboard)
    trial = Trial(split, tried[best], tried["baseline"], ranker)
    tried.clear()
    ranker = ranker_fit.fit(data, data.ratings, stages.begin("fitting", "ranker")).mixed(ranker.settings)
    return Recommender(data.items, models, best, ranker, report, trial)


def _validate_and_fit(
    name: Algorithm, data: Corpus, split: Split, sample: Holdout, config: TrainConfig, stages: Stages
) -> tuple[RatingModel, RatingModel, Entry]:
    """The model without the held-out ratings, the model with them, and its row of the leaderboard."""
    tick = stages.begin("validating", name)
    found = candidates.search(candidates.recipes(name, config), data, split.train, sample, tick)
    calibration = calibrate(found.model, sample, lambda: tick(1))
    tried = calibration.apply(found.model)
    params = {**found.params, **{name: value for name, value in calibration.settings.items() if np.isscalar(value)}}
    entry = Entry(algorithm=name, params=params, metrics=split.metrics(tried), learning_curve=found.curve)
    tick = stages.begin("fitting", name)
    found.trainer.move_to(data.ratings)
    return tried, calibration.apply(candidates.train(found.trainer, found.final_steps, tick)), entry


def _with_lists(entry: Entry, ranker: Ranker, model: RatingModel, split: Split, config: TrainConfig) -> Entry:
    found = list_metrics.measure(ranker, model, split.train, split.held, config.effort)
    if found is None or entry.metrics is None:
        return entry
    figures = {name: float(getattr(found, name)) for name in ("ndcg", "recall", "catalogue_coverage")}
    return entry.model_copy(update={"metrics": entry.metrics.model_copy(update=figures)})


def _rmse(entry: Entry) -> float:
    return np.inf if entry.metrics is None or entry.metrics.rmse is None else entry.metrics.rmse
