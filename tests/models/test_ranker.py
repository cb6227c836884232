"""The fits of the ranker's sources and network, against plain versions of their formulas."""

import tracemalloc

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.special import logsumexp

from penchant_models import Dataset
from penchant_models.data import Actions, IdMap, Ratings, Scale
from penchant_models.evaluation import list_metrics
from penchant_models.evaluation.replay import Question
from penchant_models.fitting.ranker import item_item_fit, network_fit, sequence_fit
from penchant_models.kernels.affinity import AFTER, BEFORE, NEXT, REGRESSION, TOGETHER
from penchant_models.kernels.embedding import POOLS
from penchant_models.kernels.history import FADES, LANE_NAMES
from penchant_models.kernels.learning import Chunks
from penchant_models.kernels.signals import SIGNALS
from penchant_models.lists import Query
from tests.models.films import films, matrices, names, ranker_of, rows, trained


def item_item_of(data):
    return matrices(ranker_of(data))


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


def test_the_dense_matrix_is_ridge_on_all_the_other_items():
    data = Dataset.from_rows(rows())
    item_item, weights = ranker_of(data).item_item, weights_of(data)
    gram = (weights.T @ weights)[np.ix_(item_item.head, item_item.head)]
    ridge = np.diag(item_item_fit.EASE_RIDGE + item_item_fit.EASE_SHARE * gram.diagonal())
    np.testing.assert_allclose(item_item.dense[1:, 0], np.linalg.solve((gram + ridge)[1:, 1:], gram[1:, 0]), atol=1e-5)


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
    assert item_item[[AFTER, NEXT, BEFORE], item].argmax(axis=1).tolist() == [after, after, before]
    imported = [(str(user), str(user + n), 5) for user in range(20) for n in range(30)]
    assert not item_item_of(Dataset.from_rows(imported))[[AFTER, BEFORE]].any()


def test_tuning_learns_that_the_next_episode_comes_next():
    version = trained(series())
    for order, expected in (([20, 21, 22, 23], "24"), ([30, 31, 10, 11], "12"), ([10, 11, 30, 31], "32")):
        ratings = Ratings.from_columns([0] * 4, version.items.find(map(str, order)), [5] * 4, range(4), [{}])
        assert names(version, version.top([version.taste(ratings)], Query(n=1))) == [expected]


def assert_gradients(parameters, loss, random):
    """Along a random direction for each table."""
    for parameter in parameters:
        gradient = parameter.gradients.sum(axis=0)
        direction, start = random.normal(size=parameter.values.shape) + np.sign(gradient), parameter.values.copy()
        losses = []
        for sign in (1, -1, 0):
            parameter.values[:] = start + sign * 1e-4 * direction
            losses.append(loss())
        assert (gradient * direction).sum() == pytest.approx((losses[0] - losses[1]) / 2e-4, rel=0.02)


def test_the_gradient_of_the_network_matches_finite_differences():
    random = np.random.default_rng(0)
    examples = [
        network_fit.Example.of(
            random.normal(1, 1, (size, SIGNALS)), -random.random((3, size), np.float32), np.arange(size) % 3 == 0
        )
        for size in (4, 9, 9, 6)
    ]
    trainer = network_fit.NetworkTrainer(examples, 0)

    def loss():
        total = 0
        for signals, terms, wanted, _ in examples:
            logits = trainer.network().logits((signals * network_fit.STEP).astype("f"), terms).astype(float)
            total += wanted @ (logsumexp(logits) - logits + network_fit.NORMALISING * logsumexp(logits) ** 2)
        return total / sum(example.wanted.sum() for example in examples)

    trainer._descend(network_fit.Example.join(examples), evidence=1e12)
    assert_gradients((trainer.linear, trainer.terms, trainer.hidden, trainer.outputs), loss, random)


def test_the_gradient_of_the_sequence_model_matches_finite_differences():
    random, trainer = np.random.default_rng(0), sequence_fit.SequenceTrainer(np.full(30, 9), 0)
    items, negatives = (
        random.integers(30, size=12).astype(np.int32),
        np.sort(random.integers(30, size=16)).astype(np.int32),
    )
    chunks, width = Chunks(items, *np.array([[0, 5], [1, 8], [5, 12]])), sequence_fit.WIDTH

    def loss():
        embeddings, first, second = (
            one.values.astype(float) for one in (trainer.embeddings, trainer.first, trainer.second)
        )
        places, total = [(start, at) for start, *span in zip(*chunks[1:], strict=True) for at in range(*span)], 0
        for mask, (start, at) in zip(trainer.masks, places, strict=False):
            fades = np.array([FADES[view] ** np.arange(at - start)[::-1] for _, view in LANE_NAMES[:POOLS]])
            pools = fades @ embeddings[items[start:at]]
            layer = np.append((pools / np.linalg.norm(pools, axis=1, keepdims=True)).ravel() * mask, 1) @ first
            earlier = items[start:at] if items[at] not in items[start:at] else []
            logits = embeddings[[items[at], *negatives[~np.isin(negatives, [items[at], *earlier])]]] @ (
                layer[:width] + layer[width:].clip(0) @ second
            )
            total += logsumexp(logits) - logits[0]
        return total

    trainer._descend([chunks], negatives[None], np.zeros(1, int), 0)
    assert_gradients((trainer.embeddings, trainer.first, trainer.second), loss, random)


def test_ndcg_recall_and_coverage_of_a_known_list():
    question = Question(0, 0, Actions.none(1), np.array([2, 20], np.int32))
    found = list_metrics.measure({"fixed": lambda _: np.arange(10)}, [question], 40)
    assert found["fixed"][:3] == pytest.approx((0.5 / (1 + 1 / np.log2(3)), 0.5, 0.25))
    assert list_metrics.measure({"fixed": lambda _: np.arange(10)}, [], 40) == {}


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
