"""How long training takes to reach a peer's accuracy, and how long a retrain takes."""

import time
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import peers
from benchmarks.accuracy import Judge
from benchmarks.data import store
from benchmarks.report import duration, row, table, timed
from penchant.schemas.training import TrainRequest
from penchant.store import jobs
from penchant_models.config import Algorithm, TrainConfig
from penchant_models.data import Dataset, Ratings
from penchant_models.parallel import PartitionedDataset
from penchant_models.rating.prediction import Pairs, forecast, predictions
from penchant_models.training import search
from penchant_models.training.run import warm_up_training
from tests.support.server import Site

MOST_STEPS = 300
CMFREC_PENALTIES = 0.03, 0.05, 0.08, 0.12


def run(data: Dataset, held: Ratings, gibbs: peers.Fit) -> None:
    warm_up_training()
    table("Training", "work", "Penchant", "peer", "", "ratio")
    als = min(peers.measure(partial(peers.cmfrec_als, data, penalty), held, data) for penalty in CMFREC_PENALTIES)
    races: list[tuple[Algorithm, str, peers.Fit]] = [("fm", "myFM", gibbs), ("pmf", "cmfrec", als)]
    for algorithm, name, (goal, theirs) in races:
        ours, reached = race(algorithm, data, held, goal)
        ratio = f"{theirs / ours:.1f}×" if reached <= goal else f"got to {reached:.4f} only"
        row(f"`{algorithm}` to RMSE {goal:.4f}", duration(ours), name, duration(theirs), ratio)


def run_retrains(data: Dataset, held: Ratings, site: Site) -> None:
    """Both learn from the same data. The version before them lacked a hundredth of it."""
    late = np.random.default_rng(0).random(len(data.ratings)) < 0.01
    store(replace(data, ratings=data.ratings.where(~late)), site)
    server, judge = site.serve(train_effort="normal"), Judge(data, held)
    server.train()
    store(replace(data, ratings=data.ratings.where(late)), site)
    table("Retraining after a change of 1%", "retrain", "from SQL to live", "RMSE", "NDCG@10")
    with closing(site.database()) as db:
        for name, is_automatic in ("automatic", True), ("full", False):
            began, job = time.perf_counter(), db.write(jobs.submit, TrainRequest(), is_automatic)
            version = server.finish({"id": job.id})["model_version"]
            server.top("0")
            seconds, (rmse, ndcg, _) = time.perf_counter() - began, judge.figures(site.load(version))
            row(name, duration(seconds), f"{rmse:.4f}", f"{ndcg:.4f}")


def race(algorithm: Algorithm, data: Dataset, held: Ratings, goal: float) -> tuple[float, float]:
    """Seconds of set-up and steps until the RMSE is `goal` or less, and that RMSE. Scoring is off the clock."""
    recipe = search.recipes(algorithm, TrainConfig())[0]
    seconds, trainer = timed(lambda: recipe.start(corpus := PartitionedDataset.of(data), corpus.ratings))
    pairs = Pairs.of(held.users(), held.items, None)
    for _ in range(MOST_STEPS):
        seconds += timed(trainer.step)[0]
        finishing, model = timed(trainer.model)
        reached = peers.rmse(predictions(model, forecast(model, data.ratings, pairs)).rating, held, data)
        if reached <= goal:
            break
    return seconds + finishing, reached
