"""Predicted ratings and their intervals, for many users and items at once."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Features, Floats, IdMap, Indices, Ratings
from penchant_models.kernels import scoring
from penchant_models.parallel import shards
from penchant_models.rating.model import FACTORS, FEATURES, POPULAR, RatingModel
from penchant_models.rating_keys import context_key

USERS_AT_ONCE = 256  # each has a covariance matrix in memory


class Pairs(NamedTuple):
    """What to predict. `contexts` are positions in `context_table`."""

    users: Indices
    items: Indices
    contexts: Indices
    context_table: Sequence[Features]

    @classmethod
    def of(cls, users: Indices, items: Indices, contexts: Sequence[Features] | None = None) -> Pairs:
        users, items = np.asarray(users, np.int32), np.asarray(items, np.int32)
        if not contexts or not any(contexts):
            return cls(users, items, np.zeros_like(items), ({},))
        keys = [context_key(context) for context in contexts]
        table = dict(zip(keys, contexts, strict=True))
        return cls(users, items, IdMap(table).find(keys), list(table.values()))

    @classmethod
    def rated_in(cls, ratings: Ratings) -> Pairs:
        return cls(ratings.users(), ratings.items, ratings.contexts, ratings.context_table)


class Forecast(NamedTuple):
    scores: Floats
    spreads: Floats  # the standard deviation of the real standardised rating around its prediction
    sources: NDArray[np.int8]


class Predictions(NamedTuple):
    """`low` to `high` is an 80% interval for the real rating. `source` holds positions in `data.SOURCES`."""

    rating: Floats
    low: Floats
    high: Floats
    source: NDArray[np.int8]


def forecast(model: RatingModel, ratings: Ratings, pairs: Pairs, spreads: bool = True, echo: bool = True) -> Forecast:
    """Folds in the users of `ratings`, and scores the pairs. Without `spreads`, those are left at zero."""
    size, width = len(pairs.items), model.width
    result = Forecast(np.zeros(size, np.float32), np.zeros(size, np.float32), np.zeros(size, np.int8))
    order = np.argsort(pairs.users, kind="stable")
    starts = np.searchsorted(pairs.users[order], np.arange(ratings.n_users + 1))

    def work(shard: tuple[int, int]) -> None:
        first, last = shard
        covariances = np.empty(((last - first) * width * spreads, width), np.float32)
        history, at = ratings.of_users(first, last), order[starts[first] : starts[last]]
        asked = Pairs(pairs.users[at] - np.int32(first), pairs.items[at], pairs.contexts[at], pairs.context_table)
        posterior = model.solve(history, covariances)
        users, items = asked.users, asked.items
        rows, vectors = model.rows(items), posterior.vectors.take(users, axis=0)
        result.sources[at] = _sources(model, items, rows, posterior.sources[users])
        result.scores[at] = _scores(model, asked, vectors, rows)
        if echo and model.settings.echo:
            result.scores[at] += _echoes(model, history, posterior.vectors, asked)
        if spreads:
            variances = np.empty(len(at), np.float32)
            scoring.score_variances(covariances, users, rows, variances)
            variances += np.einsum("ij,ij,ij->i", model.row_variances(items), vectors, vectors)
            result.spreads[at] = np.sqrt(np.maximum(variances, 0) + posterior.noise[users])

    cuts = {*range(0, ratings.n_users, USERS_AT_ONCE), *(stop for _, stop in shards.split(ratings.offsets))}
    shards.run(work, list(pairwise(sorted(cuts))))
    return result


def predictions(model: RatingModel, forecast: Forecast) -> Predictions:
    reach = forecast.spreads * np.float32(model.link.reach * model.deviation)
    rating = model.link.rating(forecast.scores)
    low, high = np.maximum(rating - reach, model.scale.low), np.minimum(rating + reach, model.scale.high)
    return Predictions(rating, low, high, forecast.sources)


def _scores(model: RatingModel, pairs: Pairs, vectors: Floats, rows: Floats) -> Floats:
    """Scores the users' `vectors` against the items' `rows`, to which it adds the contexts' factors."""
    scores = np.zeros(len(rows), np.float32)
    if len(model.context_side.table):
        used, contexts = np.unique(pairs.contexts, return_inverse=True)
        context_rows = model.context_rows([pairs.context_table[context] for context in used])[contexts]
        scores += np.einsum("ij,ij->i", rows, context_rows)
        rows[:, FACTORS] += context_rows[:, FACTORS]
    scores += np.einsum("ij,ij->i", rows, vectors)
    return scores


def _echoes(model: RatingModel, history: Ratings, vectors: Floats, asked: Pairs) -> Floats:
    """What the user's ratings of the same item in other contexts add: the model's mean error on those, shrunk."""
    wanted, places = np.unique(asked.users.astype(np.int64) << 32 | asked.items, return_inverse=True)
    keys = history.users().astype(np.int64) << 32 | history.items
    same = np.isin(keys, wanted) & (history.items >= 0)
    repeats, owners = history.where(same), np.searchsorted(wanted, keys[same])
    pairs = Pairs.rated_in(repeats)
    scores = _scores(model, pairs, vectors[pairs.users], model.rows(pairs.items))
    sums = np.bincount(owners, model.response.score_for(repeats.values) - scores, len(wanted))
    counts = np.bincount(owners, minlength=len(wanted))
    return np.asarray(sums / (counts + 1 / model.settings.echo), np.float32)[places]


def _sources(model: RatingModel, items: Indices, rows: Floats, of_users: NDArray[np.int8]) -> NDArray[np.int8]:
    """A trained item's prediction rests on what is known of the user. Any other's rests on its features, if any."""
    sources, outside = of_users, (items < 0) | (items >= len(model.vectors))
    sources[outside] = np.where((rows[outside] != model.added[-1]).any(axis=1), FEATURES, POPULAR)
    return sources
