"""How long training takes to reach a peer's accuracy."""

from functools import partial

from benchmarks import peers
from benchmarks.data import store
from benchmarks.report import duration, row, table, timed
from penchant_models.config import Algorithm, TrainConfig
from penchant_models.data import Dataset, Ratings
from penchant_models.parallel import PartitionedDataset
from penchant_models.rating.prediction import Pairs, forecast, predictions
from penchant_models.training import search
from penchant_models.training.run import warm_up_training
from tests.support.server import Site

MOST_STEPS = 300
CMFREC_PENALTIES = 0.03, 0.05, 0.08, 0.12


def run(data: Dataset, held: Ratings, gibbs: peers.Fit, site: Site) -> None:
    warm_up_training()
    table("Training", "work", "Penchant", "peer", "", "ratio")
    als = min(peers.measure(partial(peers.cmfrec_als, data, penalty), held, data) for penalty in CMFREC_PENALTIES)
    races: list[tuple[Algorithm, str, peers.Fit]] = [("fm", "myFM", gibbs), ("pmf", "cmfrec", als)]
    for algorithm, name, (goal, theirs) in races:
        ours, reached = race(algorithm, data, held, goal)
        ratio = f"{theirs / ours:.1f}×" if reached <= goal else f"got to {reached:.4f} only"
        row(f"`{algorithm}` to RMSE {goal:.4f}", duration(ours), name, duration(theirs), ratio)

    site.run("migrate")
    store(data, site.database())
    server = site.serve(train_effort="normal")
    server.train(algorithm="pmf", effort="quick")  # waits for the worker's start
    ours, _ = timed(lambda: (server.train(activate="always"), server.top("0")))
    row(
        "an `auto` retrain, from SQL to live",
        duration(ours),
        "myFM",
        duration(gibbs.seconds),
        f"{gibbs.seconds / ours:.1f}×",
    )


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
