"""Penchant with its defaults, against peers that each get their best setting on the test rows."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from benchmarks import peers
from benchmarks.data import matrix
from benchmarks.report import duration, row, table, timed
from penchant_models.config import TrainConfig
from penchant_models.data import Dataset, Ratings
from penchant_models.lists import Query
from penchant_models.recommender import Recommender
from penchant_models.training.run import fit, warm_up_training

LIKED_FROM = 0.75  # of the way up the scale, rounded to a rating that occurs: 4 of 1 to 5
SURPRISE_GRID = [
    {"n_factors": 100, "n_epochs": epochs, "lr_all": 0.01, "reg_all": penalty}
    for epochs, penalty in itertools.product((20, 50), (0.05, 0.1))
]
IMPLICIT_GRID = [
    {"factors": factors, "regularization": penalty, "alpha": alpha}
    for factors, penalty, alpha in itertools.product((32, 64, 128), (10, 30, 100), (1, 3))
]


class Judge:
    """Scores against the held-out ratings. Lists are judged for the `users` who liked any of them."""

    def __init__(self, data: Dataset, held: Ratings) -> None:
        levels = np.unique(held.values)
        liked = held.at_least(levels[np.abs(levels - np.interp(LIKED_FROM, (0, 1), data.scale)).argmin()])
        self.data, self.held = data, held
        self.users = np.flatnonzero(np.diff(liked.offsets) * np.diff(data.ratings.offsets))
        self._wanted = [set(liked.of_users(user, user + 1).items) for user in self.users]

    def ndcg(self, lists: Iterable[Sequence[int]]) -> float:
        pairs, discounts = zip(lists, self._wanted, strict=True), 1 / np.log2(np.arange(2, 12))
        return float(np.mean([discounts @ [i in own for i in top] / discounts[: len(own)].sum() for top, own in pairs]))

    def figures(self, version: Recommender) -> tuple[float, float, float]:
        """RMSE, NDCG@10, and the share inside the intervals. The version may number the items in its own way."""
        theirs, ours, held = version.items.find(self.data.items.ids), self.data.items.find(version.items.ids), self.held
        ratings = replace(self.data.ratings, items=theirs[self.data.ratings.items])
        found = version.predict_at(ratings, held.users(), theirs[held.items], None)
        ndcg = self.ndcg(ours[ranked.items] for ranked in version.top_for_each(ratings.take(self.users), Query()))
        inside = np.mean((found.low <= held.values) & (held.values <= found.high))
        return peers.rmse(found.rating, held, self.data), ndcg, float(inside)


def run(data: Dataset, held: Ratings, gibbs: peers.Fit) -> None:
    warm_up_training()
    judge = Judge(data, held)
    users, ndcg = judge.users, judge.ndcg
    table(
        f"Accuracy on {len(held):,} held-out ratings of {len(data.ratings) + len(held):,}",
        "",
        "RMSE",
        "NDCG@10",
        "all fits",
    )
    seconds, fitted = timed(lambda: fit(data, TrainConfig()))
    rmse, gain, inside = judge.figures(fitted)
    row(f"Penchant (intervals hold {inside:.0%})", f"{rmse:.4f}", f"{gain:.4f}", duration(seconds))

    row("myFM", f"{gibbs.rmse:.4f}", "", duration(gibbs.seconds))

    seconds, fits = timed(lambda: [peers.surprise_svd(data, **settings) for settings in SURPRISE_GRID])
    best = min(peers.rmse(predict(held), held, data) for predict in fits)
    row(f"Surprise SVD, best of {len(fits)}", f"{best:.4f}", "", duration(seconds))

    rated = matrix(data)
    seconds, models = timed(lambda: [peers.implicit_als(rated, **settings) for settings in IMPLICIT_GRID])
    best = max(ndcg(model.recommend(users, rated[users])[0]) for model in models)
    row(f"implicit ALS, best of {len(models)}", "", f"{best:.4f}", duration(seconds))

    popular = np.argsort(-rated.getnnz(axis=0))
    row("most rated", "", f"{ndcg(popular[~np.isin(popular, rated[user].indices)][:10] for user in users):.4f}", "")
