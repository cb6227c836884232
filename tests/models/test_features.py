"""Attributes, contexts and time."""

import numpy as np
import pytest

from penchant_models import Dataset, Params, TrainConfig, fit
from penchant_models.data.features import Encoder
from tests.models.planted import ALGORITHMS, predict_all, quick, rmse, world

GENRES = ("horror", "comedy")


def genre_data():
    """Even users are young and love the even items, which are horrors. Odd ones are the opposite."""
    random = np.random.default_rng(0)
    rows = [
        (user, item, (4.3 if user % 2 == item % 2 else 1.7) + random.uniform(-0.5, 0.5))
        for user in range(200)
        for item in random.choice(60, 12, replace=False)
    ]
    users = {str(user): {"age": 20 + user % 2 * 40 + user % 7, "email": f"{user}@example.org"} for user in range(200)}
    return Dataset.from_rows(rows, (1, 5), users, {str(item): {"genre": [GENRES[item % 2]]} for item in range(60)})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_item_added_after_training_is_predicted_from_its_features(algorithm):
    added = {"new horror": {"genre": ["horror"]}, "new comedy": {"genre": "comedy"}, "odd": {"genre": "unheard of"}}
    model = quick(genre_data(), algorithm).with_items(added)
    horror, comedy, odd, unknown = model.predict({"0": 4.5, "2": 4.5, "1": 1.5, "3": 1.5}, [*added, "?"])
    assert horror.rating > comedy.rating + 1
    assert (horror.source, odd.source) == ("features", "popular")
    assert odd[1:] == unknown[1:]


def test_a_user_with_no_ratings_is_predicted_from_their_features():
    model = fit(genre_data(), TrainConfig(algorithm="fm", params=Params(rank=4)))
    for age, sign in ((22, 1), (1e9, -1)):
        horror, comedy = model.predict({}, ["0", "1"], features={"age": age})
        assert sign * (horror.rating - comedy.rating) > 0.5
        assert horror.source == "features"


def test_no_feature_of_a_single_user_is_kept():
    assert quick(genre_data(), "fm").model.user_side.encoder.labels == []


def test_the_id_of_a_visit_is_no_context_feature():
    rows = [(user, item, rating, 0, {"visit": f"of {user}", "late": rating > 3}) for user, item, rating in world().rows]
    encoder = quick(Dataset.from_rows(rows), "fm", sweeps=1).model.context_side.encoder
    assert encoder.labels == [("late", "false"), ("late", "true")]


def test_huge_numbers_and_id_like_columns_do_no_harm():
    def junk(count):
        return {str(n): {"size": 1e9 * (n * 7 % 13), "code": f"x{n}", "far": (-1) ** n * 1e308} for n in range(count)}

    plain, noisy = world().data(), world().data(user_features=junk(300), item_features=junk(80))
    errors = [rmse(predict_all(quick(data, "fm"), data.ratings).rating, world().truth) for data in (plain, noisy)]
    assert errors[1] < 1.08 * errors[0]  # from 1.01 to 1.06 by the seed


def test_the_encoder_weighs_labels_and_shares_numbers_between_knots():
    encoder = Encoder.fit([{"tags": ["a", "b"], "on": True, "n": float(n)} for n in range(11)] + [{"tags": "c"}], 1)
    assert encoder.knots == {"n": [0, 2, 4, 6, 8, 10]}
    rows = [{"tags": ["a", "b", "unseen"], "on": True, "n": 2.5}, {"n": -1e9, "on": False}, {"n": "text"}]
    expected = np.zeros((3, 10))
    expected[0, [0, 1, 2, 5, 6]], expected[1, 4] = (1, 0.5**0.5, 0.5**0.5, 0.75, 0.25), 1
    np.testing.assert_allclose(encoder.matrix(rows).toarray(), expected, atol=1e-6)
    np.testing.assert_allclose(encoder.entries(rows).times(np.eye(10)), expected, atol=1e-6)


def test_a_context_changes_which_items_are_liked():
    random = np.random.default_rng(0)
    rows = [
        (user, item, 3 + (1 if item % 2 == late else -1) + random.uniform(-0.5, 0.5), 0, {"late": bool(late)})
        for user in range(150)
        for item, late in zip(random.choice(20, 10, replace=False), random.integers(2, size=10), strict=True)
    ]
    model = quick(Dataset.from_rows(rows), "fm")
    for late, sign in ((False, 1), (True, -1)):
        even, odd = model.predict({}, ["0", "1"], context={"late": late})
        assert sign * (even.rating - odd.rating) > 1.5
    assert model.predict({}, ["0"], context={"never": "seen"}) == model.predict({}, ["0"])


def test_a_rating_in_one_context_informs_the_same_item_in_another():
    random = np.random.default_rng(0)
    rows = [
        (user, item, view + random.normal(0, 0.2), 0, {"where": where})
        for user in range(100)
        for item, view in zip(random.choice(200, 8, replace=False), random.uniform(1, 5, 8), strict=True)
        for where in "abc"
    ]
    assert quick(Dataset.from_rows(rows), "pmf", rank=2).report.metrics.rmse < 0.75  # their deviation is 1.15


def test_a_drifting_mood_is_followed():
    random = np.random.default_rng(0)
    moods = np.cumsum(random.normal(0, 0.25, (200, 30)), axis=1)
    rows = [
        (user, item, moods[user, time] + random.normal(0, 0.3), time)
        for user in range(200)
        for time, item in enumerate(random.choice(60, 30, replace=False))
    ]
    data = Dataset.from_rows(rows)
    model = quick(data, "fm")
    assert model.report.params["drift"] > 0
    error = rmse(predict_all(model, data.ratings, 60).rating.mean(axis=1), moods[:, -1])
    assert error < 0.6 * rmse(moods.mean(axis=1), moods[:, -1])
