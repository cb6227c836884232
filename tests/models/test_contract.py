"""What every rating model promises."""

import numpy as np
import pytest

from penchant_models import Dataset, load, save
from penchant_models.data import Ratings
from penchant_models.parallel import shards
from tests.models.planted import ALGORITHMS, NOISE, fitted, predict_all, quick, rmse, world
from tests.support import world as genres

pytestmark = pytest.mark.parametrize("algorithm", ALGORITHMS)

EVERY_ITEM = [str(item) for item in range(80)]


def test_it_recovers_planted_factors(algorithm):
    ratings = world().data().ratings
    error = rmse(predict_all(fitted().using(algorithm), ratings).rating, world().truth)
    assert error < 0.3
    assert error < 0.5 * rmse(predict_all(fitted().using("baseline"), ratings).rating, world().truth)


def test_a_user_who_was_not_in_training_is_predicted_as_well(algorithm):
    model = quick(Dataset.from_rows([row for row in world().rows if int(row[0]) >= 30], (1, 5)), algorithm)
    predicted = [[p.rating for p in model.predict(world().ratings_of(user), EVERY_ITEM)] for user in range(30)]
    assert rmse(predicted, world().truth[:30]) < 0.37


def test_intervals_hold_four_fifths_of_new_ratings(algorithm):
    found = predict_all(fitted().using(algorithm), world().data().ratings)
    fresh = np.clip(world().truth + np.random.default_rng(1).normal(0, NOISE, world().truth.shape), 1, 5)
    assert 0.76 <= np.mean((found.low <= fresh) & (fresh <= found.high)) <= 0.86


def test_intervals_are_wider_for_a_user_about_whom_little_is_known(algorithm):
    model, ratings = fitted().using(algorithm), list(world().ratings_of(0).items())
    widths = [np.mean([p.high - p.low for p in model.predict(dict(ratings[:n]), EVERY_ITEM)]) for n in (0, 5, 25)]
    assert widths == sorted(widths, reverse=True)


@pytest.mark.parametrize("value", [1, 5, -40, 1e6])
def test_predictions_stay_inside_the_scale_whatever_the_user_gave(algorithm, value):
    for found in fitted().using(algorithm).predict(dict.fromkeys(EVERY_ITEM[:40], value), EVERY_ITEM):
        assert 1 <= found.low <= found.rating <= found.high <= 5


def test_a_higher_rating_raises_that_items_prediction(algorithm):
    model = fitted().using(algorithm)
    predicted = [model.predict({"3": stars}, ["3"])[0].rating for stars in (1, 2, 3, 4, 5)]
    assert np.all(np.diff(predicted) > 0.1)


def test_a_bad_rating_outweighs_what_the_choice_of_item_suggests(algorithm):
    """In training, people mostly rate the genre that they love, so no one contradicts their choices."""
    model = quick(Dataset.from_rows((row["user"], row["item"], row["rating"]) for row in genres.ratings()), algorithm)
    histories = {"horror-1": 1}, {}, {"horror-1": 5}
    disliked, unknown, liked = (model.predict(ratings, ["horror-5"])[0].rating for ratings in histories)
    assert disliked < unknown < liked


def test_unknown_users_and_items_get_finite_answers_with_an_honest_source(algorithm):
    model = fitted().using(algorithm)
    cases = [({}, "1", "popular"), ({"1": 5}, "2", "personal"), ({"1": 5}, "?", "popular"), ({"?": 5}, "1", "popular")]
    for ratings, item, source in cases:
        (found,) = model.predict(ratings, [item])
        assert found.source == source
        assert 2 < found.rating < 4.5


def test_folding_in_many_users_equals_folding_in_each(algorithm):
    model, ratings = fitted().models[algorithm], world().data().ratings
    alone = [model.fold_in(ratings.of_users(user, user + 1)).vectors[0] for user in range(ratings.n_users)]
    np.testing.assert_array_equal(model.fold_in(ratings).vectors, alone)


def test_a_very_long_history_folds_in(algorithm):
    recommender, random = fitted().using(algorithm), np.random.default_rng(0)
    items = random.integers(80, size=100_000)
    values = world().truth[7, items] + random.normal(0, NOISE, len(items))
    ratings = Ratings.of_user(recommender.items.find(map(str, items)), values)
    assert rmse(predict_all(recommender, ratings).rating, world().truth[7]) < 0.2


def test_the_result_does_not_depend_on_the_thread_count(algorithm, monkeypatch):
    monkeypatch.setattr("penchant_models.parallel.shards.SHARD_WORK", 200)
    monkeypatch.setattr("penchant_models.fitting.pmf.grid.BLOCK_RATINGS", 200)
    results = []
    for threads in (1, 5):
        monkeypatch.setattr(shards, "_threads", threads)
        results.append(quick(world().data(), algorithm, sweeps=6, epochs=3))
    np.testing.assert_array_equal(results[0].model.vectors, results[1].model.vectors)
    assert results[0].report == results[1].report


def test_it_answers_the_same_after_saving_and_loading(algorithm, tmp_path):
    save(fitted().using(algorithm), tmp_path)
    ratings, before, after = world().ratings_of(0), fitted().using(algorithm), load(tmp_path)
    assert after.algorithm == algorithm
    assert after.predict(ratings, [*EVERY_ITEM, "?"]) == before.predict(ratings, [*EVERY_ITEM, "?"])
    assert after.recommend(ratings) == before.recommend(ratings)


@pytest.mark.parametrize("factor", [0.2, 20])
def test_the_scale_does_not_matter(algorithm, factor):
    scaled = Dataset.from_rows([(u, i, r * factor) for u, i, r in world().rows], (factor, 5 * factor))
    plain, other = (predict_all(quick(data, algorithm), data.ratings).rating for data in (world().data(), scaled))
    assert rmse(other / factor, plain) < 0.02
