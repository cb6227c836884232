"""Replays the newest tenth of a log by time, with no retrain along the way, as a live site would see it.

It shares no code with the replay that Penchant trains on. Before each moment at which a user acted, every contender
makes a top 10 from all that has happened until then.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix

from benchmarks import peers
from benchmarks.report import duration, row, table, timed
from penchant_models.data import Actions, Dataset, IdMap, Indices
from penchant_models.data.actions import DAY, RATING, first_of_the_day, newest_of_each_item
from penchant_models.lists import Query
from penchant_models.training.run import fit

SHARE, MOMENTS, LENGTH = 0.1, 3000, 10
REPEATS = 0.02  # the share of actions on a user's earlier items, from which lists may hold those
HALF_LIVES = DAY / 24, DAY, 7 * DAY
IMPLICIT_GRID = [
    {"regularization": penalty, "alpha": alpha} for penalty, alpha in itertools.product((10, 100), (1, 10))
]
DISCOUNTS = 1 / np.log2(np.arange(LENGTH) + 2)


def run(data: Dataset, name: str) -> None:
    log, size = Actions.of(data.ratings, data.events), len(data.items)
    if not (past := log.where(log.times < (cut := np.quantile(log.times, 1 - SHARE)))):
        print(f"\n{name} has too few different times to be replayed.")
        return
    repeats, order = 1 - newest_of_each_item(log).mean() > REPEATS, log.times.argsort(kind="stable")
    users, stream = log.users(), order[first_of_the_day(log)[order]]
    moments = log.times[stream]
    later = np.flatnonzero(log.times >= cut)
    starts = later[(log.times[later] != log.times[later - 1]) | (users[later] != users[later - 1])]
    asked = np.random.default_rng(0).permutation(starts)[:MOMENTS]

    seconds, (ours, follow) = timed(lambda: _penchant(data, int(cut), repeats))
    counts = csr_matrix((np.ones(len(past), np.float32), (past.users(), past.items)), (log.n_users, size))
    factors = [peers.implicit_als(counts.log1p(), **settings) for settings in IMPLICIT_GRID]
    heat, done, now, gains = np.zeros((len(HALF_LIVES), size)), 0, int(log.times.min()), []
    for start in asked[log.times[asked].argsort()].tolist():
        time, user = log.times[start], users[start]
        new = stream[done : (done := moments.searchsorted(time))]
        follow(*(column[new[log.times[new] >= cut]] for column in (log.items, log.times)))
        for own, life in zip(heat, HALF_LIVES, strict=True):
            own *= 0.5 ** ((time - now) / life)
            np.add.at(own, log.items[new], 0.5 ** ((time - log.times[new]) / life))
        now, history, rest = time, log.before(start, user, 5000), slice(start, log.offsets[user + 1])
        wanted, seen = log.items[rest][log.times[rest] == time], np.bincount(history.items, minlength=size)
        folded = csr_matrix(np.log1p(seen, dtype=np.float32))
        recent = np.bincount(history.items, 0.95 ** np.arange(len(history))[::-1], size)
        scores = [*heat, recent * repeats + 1e-9 * heat[-1]]
        scores += [model.item_factors @ model.recalculate_user(0, folded) for model in factors]
        lists = [ours(history), *(_top(own if repeats else np.where(seen, -np.inf, own)) for own in scores)]
        ideal = DISCOUNTS[: len(set(wanted))].sum()
        gains.append([DISCOUNTS[: len(top)] @ np.isin(top, wanted) / ideal for top in lists])

    own, trending, history, als = np.split(np.mean(gains, axis=0), np.cumsum([1, len(HALF_LIVES), 1]))
    heads = "Penchant", "trending", "own history", "`implicit`", "Penchant's training"
    table(f"NDCG@10 in a replay of {len(gains):,} moments", "log", *heads)
    error = np.std(gains, axis=0)[0] / np.sqrt(len(gains))
    rivals = f"{trending.max():.3f}", f"{history[0]:.3f}" if repeats else "", f"{als.max():.3f}"
    row(name, f"{own[0]:.3f} ± {error:.3f}", *rivals, duration(seconds))


def _top(scores: np.ndarray) -> Indices:
    best = np.argpartition(-scores, min(LENGTH, len(scores) - 1))[:LENGTH]
    return best[np.argsort(-scores[best])]


def _penchant(data: Dataset, cut: int, repeats: bool) -> tuple[Callable[[Actions], Indices], Callable[..., None]]:
    """Gives a lister, and the way to move its trends on. Items that come after the cut are added without content."""
    ratings, events = (rows and rows.where(rows.times < cut) for rows in (data.ratings, data.events))
    known = np.unique((events or ratings).items)
    order = np.concatenate((known, np.setdiff1d(np.arange(len(data.items)), known)))
    positions, ids = order.argsort().astype(np.int32), data.items.at(order)
    ratings, events = (rows and replace(rows, items=positions[rows.items]) for rows in (ratings, events))
    past = replace(
        data, ratings=ratings, events=events, items=IdMap(ids[: len(known)]), item_features=[{}] * len(known)
    )
    version = fit(past).with_items({item: {} for item in ids[len(known) :]})
    query = Query(repeats=repeats, trends=(trends := version.ranker.trends.moved(len(ids))))

    def lister(history: Actions) -> Indices:
        own = replace(history, items=positions[history.items])
        return order[version.top([version.taste(own.ratings(), own.where(own.types != RATING))], query).items]

    return lister, lambda items, times: trends.add(positions[items], times)
