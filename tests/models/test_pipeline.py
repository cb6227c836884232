"""The list pipeline against a plain ranking of the whole catalogue, written from the documented formulas."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from penchant_models import Dataset
from penchant_models.data import Ratings
from penchant_models.fitting.ranker import item_item_fit
from penchant_models.kernels.affinity import CHANNELS, MATRICES, RANKS
from penchant_models.kernels.history import ENTHUSIASM, HIGHEST, SPANS
from penchant_models.kernels.shortlists import AVERSE
from penchant_models.lists import Query
from penchant_models.ranking.scoring import AVERSION
from penchant_models.ranking.top_k import VARIETY
from penchant_models.rating.model import FACTORS
from tests.models.films import ADDED, FEATURES, films, ranker_of, rows

SIZE = len(FEATURES) + len(ADDED)
CLOSE = {"rtol": 2e-4, "atol": 1e-9}


@cache
def versions():
    """The tuned ranker, and an untuned one with so few weights that a list walks them and does not sweep the items."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HEAD", "ROW", "LONGEST_ROW"):
            patch.setattr(item_item_fit, name, 3)
        thin = ranker_of(Dataset.from_rows(rows(), (1, 5)))
    return films(), replace(films(), ranker=thin.with_items(list(ADDED.values())))


def dense(table, width):
    return csr_array((table.values, table.columns, table.starts), (table.height, width)).toarray()


def unit(vectors):
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def channels(item_item):
    trained = len(item_item.slots)
    matrices = np.zeros((CHANNELS, SIZE, SIZE))
    matrices[:MATRICES, :trained, :trained] = (
        dense(item_item.sparse, trained).reshape(trained, MATRICES, -1).swapaxes(0, 1)
    )
    for matrix, rank in zip(matrices[MATRICES:], RANKS, strict=True):
        matrix[np.ix_(item_item.head, item_item.head)] = item_item.inward[:, :rank] @ item_item.outward[:rank]
    return matrices


def history_weights(ranker, ratings):
    """Channels × items, and popularity's share."""
    levels = ranker.levels
    kept = ratings.where((ratings.items >= 0) & (ratings.values > levels.disliked))
    shares, weights = ranker.shares[len(kept)], np.zeros((CHANNELS, SIZE))
    for item, value, time in zip(kept.items, kept.values, kept.times, strict=True):
        ages = np.arange((kept.times > time).sum(), (kept.times >= time).sum())
        fading = [np.exp(-ages / span).mean() for span in SPANS]
        enthusiasm = np.exp(ENTHUSIASM * min((value - levels.mean) / levels.deviation, HIGHEST))
        acceptance = min((value - levels.disliked) / (levels.accepted - levels.disliked), 1)
        weights[:, item] += shares[:-1].reshape(CHANNELS, -1) @ np.outer(fading, [1, enthusiasm]).ravel() * acceptance
    return weights, shares[-1]


def directions(version):
    """Every item's unit vector of factors, and of features."""
    content = version.ranker.content
    features = np.vstack([dense(table, len(content.idf)) for table in (content.trained, content.added)])
    return unit(version.model.rows(np.arange(SIZE))[:, FACTORS]), features


def scores_and_ratings(version, ratings, order):
    ranker, model, blend = version.ranker, version.model, version.ranker.blend
    raw = model.rows(np.arange(SIZE)) @ model.fold_in(ratings).vectors[0]
    predicted = model.link.rating(raw)
    if order == "rating":
        return (predicted - 1) / 4, predicted
    (weights, share), (factors, features) = history_weights(ranker, ratings), directions(version)
    popularity, appeal = (part.take(range(SIZE), mode="clip") for part in ranker.prior[:2])
    scores = appeal * (share * popularity + np.einsum("ci,cij->j", weights, channels(ranker.item_item)).clip(0))
    scores *= model.link.likes(raw) ** blend.liking
    if ranker.content:
        scores *= np.exp(blend.matching * (features @ unit(weights.sum(axis=0) @ features) - 1))
    disliked = ratings.items[(ratings.items >= 0) & (ratings.values <= ranker.levels.disliked)]
    if len(disliked) > AVERSE * len(ratings):
        strength = AVERSION * ((len(disliked) / len(ratings) - AVERSE) / (1 - AVERSE)) ** 2
        scores *= np.exp(-strength * (factors @ factors[disliked].mean(axis=0)).clip(0))
    return scores, predicted


def brute_force(version, members, query):
    """Every item's score, or NaN if it may not be listed, and its predicted rating."""
    scores, predicted = np.array([scores_and_ratings(version, one, query.order) for one in members]).swapaxes(0, 1)
    everything = np.arange(SIZE)
    if len(members) > 1 and query.order == "score":
        scores /= [[row[~np.isin(everything, one.items)].max()] for row, one in zip(scores, members, strict=True)]
    combine = np.mean if query.group == "average" else np.min
    scores, predicted = combine(scores, axis=0), combine(predicted, axis=0)
    out = np.isin(everything, query.exclude) | (predicted < (query.min_rating or 0))
    if not query.include_rated:
        out |= np.isin(everything, np.concatenate([one.items for one in members]))
    if query.allowed is not None:
        out |= ~query.allowed
    if query.candidates is not None:
        out |= ~np.isin(everything, query.candidates)
    return np.where(out, np.nan, scores * (1 if query.boost is None else query.boost)), predicted


def drawn(make):
    return st.none() | st.integers(0, 1000).map(lambda seed: make(np.random.default_rng(seed)))


def as_ratings(entries):
    items, values, times = np.array(entries).reshape(-1, 3).T
    return Ratings.from_columns(np.zeros(len(items)), items, values, times, [{}])


positions = st.lists(st.integers(-1, SIZE - 1), max_size=40).map(lambda items: np.array(items, np.int32))
entries = st.tuples(st.integers(-1, SIZE - 1), st.integers(0, 6), st.integers(0, 4))
histories = st.lists(entries, max_size=15, unique_by=lambda entry: entry[0]).map(as_ratings)
queries = st.builds(
    Query,
    n=st.integers(1, 12),
    offset=st.sampled_from([0, 0, 3, 50, SIZE]),
    allowed=drawn(lambda random: random.random(SIZE) < random.random()),
    boost=drawn(lambda random: np.exp(random.normal(0, 1.5, SIZE)).astype(np.float32)),
    exclude=positions,
    candidates=st.sampled_from([None, None, None, np.array([5, 5, -1, SIZE - 1, *range(30, 90, 2)], np.int32)]),
    include_rated=st.booleans(),
    min_rating=st.sampled_from([None, None, 2.5, 3.7]),
    order=st.sampled_from(["score", "score", "score", "rating"]),
    diversity=st.sampled_from([0, 0, 0.3, 1]),
    group=st.sampled_from(["average", "least_misery"]),
)
quickly = settings(max_examples=300, derandomize=True, deadline=None, database=None)


@quickly
@given(
    st.integers(0, 1),
    st.lists(histories, min_size=1, max_size=1) | st.lists(histories, min_size=2, max_size=3),
    queries,
)
def test_each_place_holds_the_best_item_left_in_the_whole_catalogue(which, members, query):
    version = versions()[which]
    tastes = [version.taste(one) for one in members]
    whole = version.top(tastes, replace(query, offset=0, n=query.offset + query.n))
    scores, predicted = brute_force(version, members, query)
    assert len(whole.items) == min(query.offset + query.n, np.isfinite(scores).sum())
    np.testing.assert_allclose(whole.ratings, predicted[whole.items], **CLOSE)

    factors, features = directions(version)
    alike = (factors @ factors.T).clip(0)
    alike = (alike + features @ features.T) / 2 if version.ranker.content else alike
    left = scores.copy()
    for item, score in zip(whole.items, whole.scores, strict=True):
        np.testing.assert_allclose([left[item], np.nanmax(left)], score, **CLOSE)
        left = np.minimum(left, scores * np.exp(-VARIETY * query.diversity * alike[item]))
        left[item] = np.nan
    assert version.top(tastes, query).items.tolist() == whole.items[query.offset :].tolist()


@settings(quickly, max_examples=60)
@given(st.integers(0, 1), histories, queries)
def test_pages_neither_repeat_nor_skip(which, history, query):
    version = versions()[which]
    tastes = [version.taste(history)]
    pages = [version.top(tastes, replace(query, offset=offset, n=7)).items for offset in range(0, 42, 7)]
    assert np.concatenate(pages).tolist() == version.top(tastes, replace(query, offset=0, n=42)).items.tolist()


@pytest.mark.parametrize(
    "query",
    [
        Query(),
        Query(n=4, offset=3, allowed=np.arange(SIZE) % 3 > 0, boost=np.linspace(1, 3, SIZE, dtype=np.float32)),
        Query(allowed=np.arange(SIZE) < 12),
        Query(n=SIZE),
        Query(n=3, order="rating", diversity=0.5),
    ],
)
def test_lists_for_many_users_equal_their_own(query):
    version = films()
    contrary = [(user, item, 6 - rating, time) for user, item, rating, time in rows(30) if int(user) % 3 == 0]
    users, items, values, times = zip(*(row for row in rows(30) if int(row[0]) % 3), *contrary, strict=True)
    ratings = Ratings.from_columns(list(map(int, users)), version.items.find(items), values, times, [{}] * 31)
    pages = version.top_for_each(ratings, query)
    assert len(pages) == 31
    for user, page in enumerate(pages):
        np.testing.assert_equal(page, version.top([version.taste(ratings.of_users(user, user + 1))], query))
