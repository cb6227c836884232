"""The ranker's fit and tuning against plain versions of their formulas."""

import tracemalloc

import numpy as np
import pytest
from scipy.optimize import nnls

from penchant_models import Dataset
from penchant_models.data import IdMap, Ratings, Scale
from penchant_models.evaluation import list_metrics
from penchant_models.fitting.ranker import item_item_fit
from penchant_models.fitting.ranker.likelihood import Example, Likelihood
from penchant_models.lists import Query
from penchant_models.ranking.blend import SIGNALS, TRAITS
from penchant_models.retrieval.item_item import AFTER, BEFORE, REGRESSION, TOGETHER
from tests.models.films import films, names, ranker_of, rows, taste_of, trained


def item_item_of(data):
    items = np.arange(len(data.items), dtype=np.int32)
    return ranker_of(data).item_item.between(items, items)


def weights_of(data):
    ratings = data.ratings
    matrix = np.zeros((ratings.n_users, len(data.items)))
    matrix[ratings.users(), ratings.items] = np.exp((ratings.values - ratings.values.mean()) / ratings.values.std() / 4)
    return matrix


@pytest.mark.parametrize("block", [item_item_fit.BLOCK, 10])
def test_the_regression_is_non_negative_ridge(monkeypatch, block):
    monkeypatch.setattr(item_item_fit, "BLOCK", block)
    data = Dataset.from_rows(rows())
    gram = weights_of(data).T @ weights_of(data)
    expected = np.zeros_like(gram)
    for item in range(len(gram)):
        near = np.flatnonzero((gram[item] > 0) & (np.arange(len(gram)) != item))
        system = gram[np.ix_(near, near)] + np.diag(item_item_fit.RIDGE + item_item_fit.RIDGE_SHARE * gram[near, near])
        root = np.linalg.cholesky(system)
        expected[near, item] = nnls(root.T, np.linalg.solve(root, gram[near, item]))[0]
    found = item_item_of(data)[REGRESSION]
    np.testing.assert_allclose(
        found / found.sum(), expected / expected.sum(), atol=0.03 * expected.max() / expected.sum()
    )


def test_a_row_of_rates_keeps_its_largest_entries(monkeypatch):
    monkeypatch.setattr(item_item_fit, "ROW", 5)
    data = Dataset.from_rows(rows())
    weights = weights_of(data)
    mass = weights.sum(axis=0) + 3
    expected = (weights.T / np.sqrt((weights > 0).sum(axis=1))) @ weights / mass[:, None] / mass**0.3
    np.fill_diagonal(expected, 0)
    expected[expected < np.sort(expected)[:, [-5]]] = 0
    found = item_item_of(data)[TOGETHER]
    np.testing.assert_allclose(np.sort(found) / found.max(), np.sort(expected) / expected.max(), atol=1e-5)


def series():
    """Each user watches ten episodes in a row, from anywhere in a ring of sixty."""
    return [(str(user), str((user + n) % 60), 5, n) for user in range(300) for n in range(10)]


def test_sequence_weights_follow_the_order_and_need_real_times():
    data = Dataset.from_rows(series())
    item_item, (before, item, after) = item_item_of(data), data.items.find(["6", "7", "8"])
    assert (item_item[AFTER, item].argmax(), item_item[BEFORE, item].argmax()) == (after, before)
    imported = [(str(user), str(user + n), 5) for user in range(20) for n in range(30)]
    assert not item_item_of(Dataset.from_rows(imported))[[AFTER, BEFORE]].any()


def test_tuning_learns_that_the_next_episode_comes_next():
    version = trained(series())
    for order, expected in (([20, 21, 22, 23], "24"), ([30, 31, 10, 11], "12"), ([10, 11, 30, 31], "32")):
        ratings = Ratings.from_columns([0] * 4, version.items.find(map(str, order)), [5] * 4, range(4), [{}])
        assert names(version, version.top([version.taste(ratings)], Query(n=1))) == [expected]


def test_the_gradient_of_the_likelihood_matches_finite_differences():
    random = np.random.default_rng(0)

    def example(items):
        signals, factors = random.random((SIGNALS - 1, items)), random.normal(size=(TRAITS + 2, items))
        signals[:, 0] = -1
        return Example(random.integers(60), signals, random.random(items) + 5, factors, np.arange(items) % 3 == 0)

    likelihood = Likelihood([example(items) for items in (4, 9, 9, 6)])
    point = random.normal(0, 0.3, 2 * SIGNALS + TRAITS + 4)
    steps = 0.01 * np.eye(len(point))
    slopes = [(likelihood(point + step)[0] - likelihood(point - step)[0]) / 0.02 for step in steps]
    np.testing.assert_allclose(likelihood(point)[1], slopes, rtol=0.01, atol=1e-3)


def test_ndcg_recall_and_coverage_of_a_known_list():
    version = films()
    train = version.history({"horror-0": 5})
    listed = version.top([taste_of(version, {"horror-0": 5})], Query(n=30)).items
    held = Ratings.of_user(listed[[0, 2, 20]], [1, 5, 5])
    found = list_metrics.measure(version.ranker, version.model, train, held, "quick")
    assert found[:3] == pytest.approx((0.5 / (1 + 1 / np.log2(3)), 0.5, 10 / version.trained))
    assert list_metrics.measure(version.ranker, version.model, train, held.where(held.values < 2), "quick") is None


def test_memory_follows_the_ratings_in_a_sparse_catalogue(monkeypatch):
    monkeypatch.setattr(item_item_fit, "BLOCK", 256)
    users, items = 10_000, 100_000
    rated = np.append(np.arange(items), np.random.default_rng(0).permutation(items))
    ratings = Ratings.from_columns(np.arange(2 * items) // 20, rated, rated % 5, np.arange(2 * items), [{}] * users)
    data = Dataset(ratings, IdMap(map(str, range(items))), [{}] * items, Scale(0, 4))
    films()  # compiles the kernels
    tracemalloc.start()
    ranker = ranker_of(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(ratings)
    assert len(ranker.item_item.sparse.values) > len(ratings)
