"""Top-10 lists from the library, beside `implicit`."""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.data import matrix
from benchmarks.report import duration, median_seconds, row, table
from penchant_models.config import TrainConfig
from penchant_models.data import Dataset
from penchant_models.lists import Query
from penchant_models.training.run import fit

USERS = 200
BATCH_USERS = 6040


def run(inputs: list[Dataset]) -> None:
    for data in inputs:
        measure(data)


def measure(data: Dataset) -> None:
    rated = matrix(data)
    ours, theirs = fit(data, TrainConfig(algorithm="fm", effort="quick")), peers.implicit_als(rated)
    users = np.random.default_rng(0).choice(np.flatnonzero(rated.getnnz(axis=1)), USERS).tolist()
    table(f"Top 10 of {len(data.items):,} items", "work", "Penchant", "implicit", "ratio")

    def top(user: int, query: Query) -> object:
        return ours.top([ours.taste(data.ratings.of_users(user, user + 1))], query)

    def compare(work: str, seconds: float, peer: float) -> None:
        row(work, duration(seconds), duration(peer), f"{peer / seconds:.1f}×")

    peer = median_seconds(lambda n: theirs.recommend(users[n], rated[users[n]]), USERS)
    compare("one list, with the fold-in", median_seconds(lambda n: top(users[n], Query()), USERS), peer)
    by_rating = Query(order="rating")
    compare("the same, `order=rating`", median_seconds(lambda n: top(users[n], by_rating), USERS), peer)
    many = data.ratings.of_users(0, min(data.ratings.n_users, BATCH_USERS))
    rows = np.arange(many.n_users), rated[: many.n_users]
    with threadpool_limits(1, "blas"):
        peer = median_seconds(lambda _: theirs.recommend(*rows, recalculate_user=True), 3)
    peer = min(peer, median_seconds(lambda _: theirs.recommend(*rows, recalculate_user=True), 3))
    compare(f"{many.n_users:,} users at once", median_seconds(lambda _: ours.top_for_each(many, Query()), 3), peer)
