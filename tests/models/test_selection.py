"""Whole training runs: the leaderboard, the parameters and awkward data."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from pydantic import ValidationError

from penchant_models import Dataset, ModelError, Params, TrainConfig, fit
from penchant_models.data import IdMap, Ratings, Scale
from penchant_models.evaluation import splits
from penchant_models.recommender import Recommender
from penchant_models.training import search
from tests.models.planted import ALGORITHMS, fitted, predict_all, quick, rmse, world


def test_fm_tries_a_low_rank_only_when_asked_to():
    def ranks(**config):
        return [recipe.params["rank"] for recipe in search.recipes("fm", TrainConfig(**config))]

    assert (ranks(), ranks(effort="thorough"), ranks(params=Params(rank=4))) == ([30], [30, 62], [4])


def test_the_leaderboard_compares_everything_and_the_best_is_served():
    report = fitted().report
    entries = {entry.algorithm: entry for entry in report.leaderboard}
    assert set(entries) == {*ALGORITHMS, "baseline", "popularity", "trending", "own history"}
    assert report.algorithm == fitted().algorithm == min(ALGORITHMS, key=lambda name: entries[name].metrics.rmse)
    for name in ALGORITHMS:
        assert None not in entries[name].metrics.model_dump().values()
        assert entries[name].learning_curve[-1].rmse < entries[name].learning_curve[0].rmse
    assert list(report.metrics.rmse_by_history) == ["21-100"]
    json.dumps(report.model_dump(), allow_nan=False)


def test_validation_holds_out_the_newest_ratings_and_draws_among_equal_times():
    users, items = np.repeat([0, 1, 3], [20, 1, 30]), np.r_[0:20, 0, 0:30]
    ratings = Ratings.from_columns(users, items, items, np.r_[20:0:-1, 0, np.zeros(30)], [{}] * 4)
    held = [ratings.where(splits.held_out(ratings, seed)) for seed in (0, 1)]
    assert np.diff(held[0].offsets).tolist() == [2, 0, 0, 3]
    assert held[0].items[:2].tolist() == held[1].items[:2].tolist() == [1, 0]
    assert held[0].items[2:].tolist() != held[1].items[2:].tolist()


@pytest.mark.parametrize(
    ("algorithm", "name", "value"),
    [
        ("fm", "rank", 3),
        ("fm", "sweeps", 7),
        ("fm", "seed", 1),
        ("pmf", "rank", 40),
        ("pmf", "epochs", 2),
        ("pmf", "learning_rate", 0.01),
        ("pmf", "regularization", 0.5),
        ("pmf", "biases", False),
    ],
)
def test_each_parameter_is_used_and_reported(algorithm, name, value):
    data = world(60, 30, 10).data()
    usual, changed = quick(data, algorithm), quick(data, algorithm, **{name: value})
    assert changed.report.params[name] == value
    assert not np.array_equal(usual.model.vectors, changed.model.vectors)


@pytest.mark.parametrize("params", [{"rnak": 3}, {"rank": 0}, {"learning_rate": float("nan")}])
def test_bad_parameters_are_refused(params):
    with pytest.raises(ValidationError):
        Params(**params)


def test_cpmf_beats_pmf_for_users_with_few_ratings():
    """Fans mostly rate their own genre, and rate it higher, so what they chose tells their taste."""
    random, rows = np.random.default_rng(0), []
    truth = np.where(np.arange(700)[:, None] % 2 == np.arange(40) % 2, 4.0, 2.0)
    for user, liking in enumerate(truth):
        items = random.choice(40, 15 if user < 200 else 3, replace=False, p=liking**3 / (liking**3).sum())
        rows += [(user, item, liking[item] + random.uniform(-1, 1)) for item in items]
    data = Dataset.from_rows(rows)
    model = quick(data)
    pmf, cpmf = (predict_all(model.using(name), data.ratings, 40).rating[200:] for name in ("pmf", "cpmf"))
    assert rmse(cpmf, truth[200:]) < 0.9 * rmse(pmf, truth[200:])


def test_two_groups_with_opposite_tastes_get_their_own_items():
    rows = [(u, i, 5 if u % 2 == i % 2 else 1) for u in range(60) for i in range(40) if (u // 2 + i // 2) % 3]
    model = quick(Dataset.from_rows(rows))
    for group in (0, 1):
        ratings = {str(item): 5 if item % 2 == group else 1 for item in range(6)}
        assert {int(found.item) % 2 for found in model.recommend(ratings)} == {group}


@pytest.mark.parametrize(
    ("rows", "scale"),
    [
        ([("a", "x", 3)], (1, 5)),
        ([("a", "x", 0)], None),
        ([(u, i, 4) for u in range(40) for i in range(u % 3, 12, 2)], (1, 5)),
        ([(u, i, 0) for u in range(40) for i in range(u % 3, 12, 2)], (0, 1)),
        ([(u, u, u % 21 - 10) for u in range(100)], (-10, 10)),
        ([("a", i, i % 2) for i in range(400)], (0, 1)),
        ([(u, "x", u % 5 * 1e9) for u in range(100)], None),
    ],
    ids=["one rating", "no range", "all equal", "all zero", "no overlap", "one user", "one item"],
)
def test_degenerate_data_gives_a_sensible_model(rows, scale):
    data = Dataset.from_rows(rows, scale)
    model, values = quick(data), data.ratings.values
    for name in model.algorithms:
        for found in model.using(name).predict({data.items.ids[0]: float(values[0])}, [data.items.ids[-1], "?"]):
            assert data.scale.low <= found.low <= found.rating <= found.high <= data.scale.high
            assert values.min() <= found.rating <= values.max()
    assert len(model.recommend({}, 3)) == min(3, len(data.items))


def test_no_ratings_is_an_error_with_a_message():
    with pytest.raises(ModelError, match="no ratings"):
        fit(Dataset(Ratings.from_columns([], [], [], [], []), IdMap([]), [], Scale(1, 5)))


def test_a_large_learning_rate_leaves_the_model_finite():
    assert quick(world().data(), "cpmf", learning_rate=10).model.is_finite()


def test_a_run_that_diverges_is_an_error_that_names_the_cure():
    """At this rate the default penalty multiplies the factors by -2 in every step."""
    with pytest.raises(ModelError, match="lower learning_rate"):
        quick(world().data(), "cpmf", learning_rate=100)


def test_progress_rises_and_can_cancel():
    shares = []

    def progress(share, stage):
        shares.append(share)
        if stage == "fitting ranker" and share > 0.9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(world(60, 30, 10).data(), progress=progress)
    assert len(shares) > 100
    assert shares == sorted(shares)
    assert 0.8 < shares[-1] <= 1


def test_memory_follows_the_ratings_and_not_users_times_items(monkeypatch):
    monkeypatch.setattr("penchant_models.fitting.ranker.item_item_fit.BLOCK", 1024)  # which has a fixed size
    random, size = np.random.default_rng(0), 15_000
    items = np.arange(2 * size) % size
    ratings = Ratings.from_columns(items // 3, random.permutation(items), items % 5 + 1, 0 * items, [{}] * (size // 3))
    data = Dataset(ratings, IdMap(map(str, range(size))), [{}] * size, Scale(1, 5))
    tracemalloc.start()
    try:
        quick(data, "fm", sweeps=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * ratings.n_users * size  # half of what one float for each pair would take


def test_before_training_popular_well_rated_items_come_first():
    model = Recommender.from_counts(IdMap(["rare", "loved", "hated"]), [1, 50, 50], [5, 4.5, 1.5], Scale(1, 5))
    assert model.recommend({})[0].item == "loved"
    loved, hated = model.predict({}, ["loved", "hated"])
    assert loved.rating > 4 > 2 > hated.rating


def test_an_empty_service_still_answers():
    model = Recommender.from_counts(IdMap([]), [], [], Scale(0, 10))
    assert model.recommend({"x": 3}) == []
    assert model.predict({}, ["x"])[0].rating == pytest.approx(5)


def test_the_config_and_the_report_import_no_numpy():
    code = "import sys, penchant_models.config, penchant_models.report; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
