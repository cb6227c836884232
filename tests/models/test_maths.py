"""The fast kernels against plain formulas."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from penchant_models import Dataset
from penchant_models.data import Ratings
from penchant_models.fitting.fm.audience import Audience
from penchant_models.fitting.fm.sampler import FmConfig, GibbsSampler
from penchant_models.fitting.gaussian import draw_gaussians
from penchant_models.fitting.svdpp import ImplicitFeedback
from penchant_models.kernels import gibbs
from penchant_models.kernels.sgd import descend
from penchant_models.parallel import Local, PartitionedCsr, PartitionedDataset
from penchant_models.rating.model import FACTORS, ITEM_BIAS, FoldIn
from tests.models.planted import fitted, quick, world

WIDTH = 32


def normal(seed, *shape, spread=0.3):
    return np.random.default_rng(seed).normal(0, spread, shape).astype(np.float32)


def histories_of(power, table):
    """The users' implicit features, and the same as a plain matrix."""
    data = world(40, 12, 5).data()
    corpus, rated = PartitionedDataset.of(data), np.zeros((40, 12), np.float32)
    users, items = PartitionedCsr.by_user_and_item(corpus.ratings, corpus.response, has_contexts=False)
    rated[data.ratings.users(), data.ratings.items] = 1
    return ImplicitFeedback(users.counts, items, power, table), rated / rated.sum(axis=1, keepdims=True) ** power


def chain(data, sweeps, burn_in=0):
    corpus = PartitionedDataset.of(data)
    sampler = GibbsSampler(corpus, corpus.ratings, FmConfig(rank=WIDTH - 2, burn_in=burn_in, seed=0))
    for _ in range(sweeps):
        sampler.step()
    return sampler


def numeric_gradient(loss, at, step=1e-5):
    at = at.astype(np.float64)
    moves = np.eye(at.size).reshape(-1, *at.shape) * step
    return np.array([(loss(at + move) - loss(at - move)) / (2 * step) for move in moves]).reshape(at.shape)


def test_an_sgd_step_follows_the_gradient_of_the_loss():
    count, rate, penalty, (floor, span, steepness) = 19, 0.5, 0.05, (-2.0, 3.5, 1.2)
    both, targets, rows = normal(0, 2, count, WIDTH), normal(1, count, spread=1), np.arange(count, dtype=np.int32)

    def loss(at):
        predicted = floor + span * expit(steepness * (at[0] * at[1]).sum(axis=1))
        return ((targets - predicted) ** 2).sum() / 2 + penalty * (at**2).sum() / 2

    moved, rates = both.copy(), np.full((2, WIDTH), rate, np.float32)
    descend((rows, rows, targets), *moved, rates, 1 - rates[:1] * penalty, (floor, span, steepness))
    np.testing.assert_allclose((both - moved) / rate, numeric_gradient(loss, both), atol=1e-4)


def test_the_implicit_vectors_of_cpmf_reach_a_zero_gradient():
    users, table = normal(0, 40, 16), np.zeros((12, 16), np.float32)
    (implicit, histories), residuals = histories_of(1, table), users.copy()
    for _ in range(100):
        implicit.regress(np.full(16, 0.1, np.float32), Local(residuals), None)
    gradient = numeric_gradient(lambda at: ((users - histories @ at) ** 2).sum() + 0.1 * (at**2).sum(), table)
    np.testing.assert_allclose(gradient, 0, atol=1e-4)
    np.testing.assert_allclose(residuals, users - histories @ table, atol=1e-4)


def test_the_fold_in_of_pmf_minimises_the_same_loss():
    model, ratings = fitted().models["pmf"], world().data().ratings.of_users(0, 1)
    model = replace(model, settings=FoldIn())
    response, rows, prior = model.response, model.rows(ratings.items), model.user_side.base
    penalties = model.settings.noise / model.user_variances[0] + model.variances[ratings.items].sum(axis=0)

    def loss(user):
        predicted = response.floor + response.span * expit(response.steepness * (rows @ user))
        return ((response.standardise(ratings.values) - predicted) ** 2).sum() + penalties @ (user - prior) ** 2

    least = minimize(loss, prior).fun
    assert loss(model.fold_in(ratings).vectors[0]) - least < (loss(prior) - least) / 200


@pytest.mark.parametrize("drift", [0, 0.3])
def test_the_fold_in_of_fm_is_the_gaussian_posterior(drift):
    settings = FoldIn(longest=100, noise=0.5, novice=0, drift=drift, fade=0.1, carry=1)
    model, count = replace(fitted().models["fm"], settings=settings), 70
    times, values = np.arange(count) // 2, normal(0, count, spread=1) + 3
    ratings = Ratings.from_columns(np.zeros(count), np.arange(count), values, times, [{}])

    rows = model.vectors[:count].astype(np.float64)
    prior = model.user_side.base + model.implicit[:count].sum(axis=0) / np.sqrt(count)
    shared = drift * 0.9 ** np.abs(times[:, None] - times)
    weights, misses = np.linalg.inv(np.eye(count) + shared), model.response.standardise(values) - rows @ prior
    precision = rows.T @ weights @ rows + np.diag(0.5 / model.user_variances[0] + model.variances[:count].sum(axis=0))
    change = np.linalg.solve(precision, rows.T @ weights @ misses)
    expected = prior + change
    expected[0] += shared[-1] @ weights @ (misses - rows @ change)

    np.testing.assert_allclose(model.fold_in(ratings).vectors[0], expected, atol=1e-4)
    np.testing.assert_allclose(model.covariance(ratings)[0], 0.5 * np.linalg.inv(precision), atol=1e-5)


@pytest.mark.parametrize("relaxation", [0.0, 0.4])
def test_the_row_sampler_has_the_closed_form_posterior(relaxation):
    """Many rows with the same ratings are independent chains."""
    chains, count = 4000, 70
    others, targets, weights = normal(1, count, WIDTH), normal(2, count, spread=1), 1 + normal(3, count) ** 2
    means, precision = np.tile(normal(4, WIDTH), (chains, 1)), np.full((1, WIDTH), 4, np.float32)
    columns = np.tile(np.arange(count, dtype=np.int32), chains), np.tile(targets, chains), np.empty(0, np.int32)
    ratings, none, vectors = (
        gibbs.CsrRatings(np.arange(chains + 1) * count, *columns),
        np.empty(0, np.float32),
        means.copy(),
    )
    own, prior = gibbs.SideState(vectors, np.full(chains, 2, np.float32)), gibbs.RowPrior(means, precision, (0, WIDTH))
    for sweep in range(25):
        gaussians = draw_gaussians(vectors, ((sweep,), np.ones(WIDTH, np.float32)))
        draws = gibbs.RowDraws(gaussians, none, none, relaxation)
        gibbs.draw_rows(ratings, gibbs.ContextState(others, none), gibbs.SideState(others, weights), own, prior, draws)

    covariance = np.linalg.inv(2 * others.T @ (weights[:, None] * others) + 4 * np.eye(WIDTH))
    mean, spread = covariance @ (2 * others.T @ (weights * targets) + 4 * means[0]), covariance.diagonal().max() ** 0.5
    np.testing.assert_allclose(vectors.mean(axis=0), mean, atol=4 * spread / chains**0.5)
    np.testing.assert_allclose(np.cov(vectors.T), covariance, atol=5 * spread**2 / chains**0.5)


def test_the_feature_sampler_has_the_closed_form_posterior():
    """Coordinates with the same values are independent chains."""
    chains, values = 4000, normal(0, 40, spread=1)
    table, residuals = np.zeros((12, chains), np.float32), np.tile(values[:, None], chains)
    (implicit, design), ones = histories_of(0.5, table), np.ones(chains, np.float32)
    for sweep in range(40):
        implicit.regress(2 * ones, Local(residuals), ((sweep,), ones))
    covariance = np.linalg.inv(design.T @ design + 2 * np.eye(12))
    np.testing.assert_allclose(table.mean(axis=1), covariance @ (design.T @ values), atol=0.035)
    np.testing.assert_allclose(np.cov(table), covariance, atol=0.025)


def test_a_sample_is_the_same_after_a_shift_and_a_rotation_that_change_no_score():
    sampler = chain(world().data(), 20)
    users, items = sampler.users.vectors(), sampler.items.vectors()  # the chain's own arrays
    users[:, ITEM_BIAS] = 1
    before, change = sampler._sample(), np.eye(WIDTH)
    change[FACTORS, FACTORS] = np.linalg.qr(normal(0, WIDTH - 2, WIDTH - 2))[0]
    change[ITEM_BIAS, FACTORS] = normal(1, WIDTH - 2)
    users[:], items[:] = users @ change, items @ np.linalg.inv(change).T
    np.testing.assert_allclose(sampler._sample()["items"], before["items"], atol=1e-3)


def test_the_users_align_a_sample_whose_items_cannot():
    sampler = chain(world().data(), 20)
    users = sampler.sums["users"] / sampler.kept
    turn = np.eye(WIDTH, dtype=np.float32)
    turn[FACTORS, FACTORS] = np.linalg.qr(normal(0, WIDTH - 2, WIDTH - 2))[0]
    rotation = sampler._rotation(users @ turn, np.zeros_like(sampler.items.vectors()))
    np.testing.assert_allclose(users @ turn @ rotation, users, atol=1e-3)


def test_the_factor_on_the_items_biases_does_not_drift():
    assert chain(world().data(), 50).model().user_side.base[ITEM_BIAS] == pytest.approx(1)


def test_the_length_of_a_history_says_nothing_about_taste():
    sampler = chain(world().data(), 30)
    np.testing.assert_allclose(sampler.items.counts @ sampler.model().implicit[:, FACTORS], 0, atol=0.01)


def test_useless_attributes_fade_out():
    features = {str(item): {"shelf": "abcd"[item % 4]} for item in range(80)}
    items = chain(world().data(item_features=features), 200).items
    assert np.square(items.table[:4, FACTORS]).mean() < 0.005


def test_one_rater_says_less_about_an_item_than_many_do():
    rows = [*world().rows, *((str(user), f"rare {user}", 3) for user in range(100))]
    items = chain(Dataset.from_rows(rows), 10).items
    told = np.zeros_like(items.vectors())
    items.implicit.add_to(told)
    assert told[items.counts == 1, FACTORS].var() < told[items.counts > 1, FACTORS].var() / 4


@pytest.mark.parametrize("size", [2, 60])
def test_items_with_the_same_kind_of_raters_have_like_audiences(size):
    random = np.random.default_rng(0)
    rows = [(user, item, 3) for user in range(200) for item in range(user % 2, size, 2) if random.random() < 0.5]
    data = Dataset.from_rows(rows)
    ratings, kinds = PartitionedDataset.of(data).ratings, np.array([int(item) % 2 for item in data.items.ids])
    places = Audience(ratings, 0).features(ratings)[:, 1:]
    assert np.mean((places @ places.T > 0) == (kinds[:, None] == kinds)) > 0.99


def test_the_serving_scorer_equals_the_naive_double_sum():
    random = np.random.default_rng(0)
    rows = [(*row, 0, {"day": "abc"[random.integers(3)], "heat": random.integers(9) / 9}) for row in world().rows]
    recommender = quick(Dataset.from_rows(rows), "fm", sweeps=5)
    table = normal(0, *recommender.model.context_side.table.shape)
    table[:, 1] = 0
    model = replace(recommender.model, context_side=replace(recommender.model.context_side, table=table))
    model = replace(model, settings=FoldIn())
    history, context, items = recommender.history({"1": 5, "2": 1}), {"day": "b", "heat": 0.3}, np.arange(10)
    user = model.fold_in(history).vectors[0]

    def naive(item):
        features = [(1, user[0], user[FACTORS]), (1, user[1] * item[1], item[FACTORS])]
        features += [(x, table[at, 0], table[at, FACTORS]) for at, x in model.context_side.encoder.encode(context)]
        assert len(features) == 5
        pairs = sum(x * other_x * (v @ other_v) for (x, _, v), (other_x, _, other_v) in combinations(features, 2))
        return sum(x * weight for x, weight, _ in features) + pairs

    expected = [naive(item) for item in model.vectors[items]]
    np.testing.assert_allclose(model.scores(model.in_context(user, context), items), expected, atol=1e-4)
    batch = replace(recommender, models={"fm": model}).predict_at(history, np.zeros(10), items, [context] * 10)
    np.testing.assert_allclose(batch.rating, model.link.rating(expected), atol=1e-4)


def test_the_link_is_a_mean_of_logistic_steps():
    link, scores = fitted().model.link, np.linspace(-30, 30, 601)
    expected = link.low + (link.high - link.low) * expit((scores[:, None] - link.steps) / link.softness).mean(axis=1)
    np.testing.assert_allclose(link.rating(scores), expected, atol=1e-4)
    assert np.all(np.diff(link.likes(scores)) >= 0)
