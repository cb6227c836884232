"""Learning from events: alone, beside ratings, and with hardly any data."""

import numpy as np
import pytest

from penchant_models import Dataset, ModelError, TrainConfig, fit, load, save
from penchant_models.data.actions import DAY
from penchant_models.evaluation.replay import NEVER, Replay
from penchant_models.fitting.ranker.ranker_fit import action_types
from penchant_models.lists import Query
from penchant_models.parallel import PartitionedDataset
from tests.models import films
from tests.models.shop import AISLES, START, events, shop

VISIT = [(f"tea-{n}", "view") for n in (7, 8, 9)]


def listed(version, done, **options):
    return [entry.item for entry in version.recommend({}, events=done, **options)]


def test_the_next_product_comes_first_and_the_rest_are_of_the_aisle():
    first, *others = shop().recommend({}, events=VISIT)
    assert (first.item, first.rating, first.source) == ("tea-10", None, "personal")
    assert sum(entry.item.startswith("tea") for entry in others) >= 7


def test_the_goal_decides_what_comes_first():
    history = [("tea-30", "purchase"), ("tea-20", "view"), ("tea-30", "purchase"), *VISIT]
    assert listed(shop("view"), history, repeats=True)[0] == "tea-10"
    assert listed(shop("purchase"), history, repeats=True)[0] == "tea-30"
    assert "tea-30" not in listed(shop("purchase"), history)


def test_a_type_that_says_nothing_is_worth_little():
    worth = shop("purchase").report.params["ranker"]
    assert worth["worth of advert"] < 0.6 * min(worth["worth of view"], worth["worth of purchase"])


def test_the_leaderboard_has_the_baselines_and_the_ranker_beats_them():
    figures = {entry.algorithm: entry.metrics.ndcg for entry in shop("purchase").report.leaderboard}
    assert list(figures) == ["ranker", "popularity", "trending", "own history"]
    assert figures["ranker"] > figures["own history"] > figures["trending"]


def test_a_reason_is_an_event():
    version = shop("purchase")
    taste = version.taste(version.history({}), version.events([("wool-3", "view"), ("wool-3", "purchase"), *VISIT]))
    own, following = version.explain(taste, version.items.find(["wool-3", "tea-10"]), Query(repeats=True))
    assert (version.items.ids[own[0].item], own[0].rating) == ("wool-3", None)
    assert version.ranker.types.names[taste.actions.types[own[0].action] - 1] == "purchase"
    assert version.items.ids[following[0].item].startswith("tea")


def test_what_needs_ratings_is_refused_and_the_rest_works(tmp_path):
    save(shop(), tmp_path)
    version = load(tmp_path)
    assert version.recommend({}, events=VISIT) == shop().recommend({}, events=VISIT)
    taste = version.taste(version.history({}), version.events(VISIT))
    with pytest.raises(ModelError, match="no rating model"):
        version.predict({}, ["tea-1"])
    with pytest.raises(ModelError, match="no rating model"):
        version.top([taste], Query(order="rating"))
    with pytest.raises(ModelError, match="no ratings to train pmf on"):
        fit(Dataset.from_rows(events=events(3)), TrainConfig(algorithm="pmf"))
    assert set(films.genres(version, version.similar_to(version.items.positions["wool-5"], Query(n=5)))) == {"wool"}
    nobody = version.taste(version.history({}))
    assert set(films.genres(version, version.questions(nobody, Query(n=6)))) == set(AISLES)


def test_ratings_and_events_of_different_users_and_items_train_together():
    version = fit(
        Dataset.from_rows(films.rows(), (1, 5), events=[(f"s{u}", *rest) for u, *rest in events(100)]),
        TrainConfig(effort="quick"),
    )
    assert listed(version, VISIT)[0].startswith("tea")
    assert all(entry.item.startswith("drama") for entry in version.recommend({"drama-0": 5, "drama-1": 5}, 5))
    liked, disliked = version.predict({"drama-0": 5, "drama-1": 5, "comedy-0": 1}, ["drama-2", "comedy-1"])
    assert liked.rating > disliked.rating + 1


def test_a_dislike_cancels_the_views_of_the_item():
    version = shop()
    assert version.recommend({"tea-9": 0}, events=VISIT[2:])[0].item != "tea-10"


@pytest.mark.parametrize("as_ratings", [False, True])
def test_three_users_with_likes_only(as_ratings):
    likes = [(user, item) for user, items in (("u", "kmh"), ("v", "hno"), ("x", "qr")) for item in items]
    data = (
        Dataset.from_rows([(*like, 5) for like in likes], (1, 5))
        if as_ratings
        else Dataset.from_rows(events=[(*like, "like") for like in likes])
    )
    version = fit(data)
    first, *others = version.recommend({})
    assert first.item == "h"
    assert [entry.score for entry in others] == pytest.approx([others[0].score] * 6, rel=1e-3)
    mine = version.recommend({"q": 5}) if as_ratings else version.recommend({}, events=[("q", "like")])
    assert mine[0].item == "r"


def test_a_sudden_hit_rises_although_training_saw_no_trend():
    version = films.films()
    taste, trends = films.taste_of(version, {"horror-0": 5}), version.ranker.trends.moved(len(version.items))
    query, hit = Query(trends=trends), version.items.positions["blank-new"]
    trends.add([hit] * 3, [trends.now + 400 * DAY] * 3)
    assert films.genres(version, version.top([taste], query)) == ["horror"] * 10
    trends.add([hit] * 80, trends.now + np.arange(80))
    assert hit in version.top([taste], query).items[:3]


def replay_of(rows):
    data = PartitionedDataset.of(Dataset.from_rows(events=rows))
    return data, Replay.of(data, action_types(data), 10_000, 0)


def test_a_replay_cuts_once_for_everybody_and_shows_only_the_past():
    data, replay = replay_of(events())
    train = replay.train.take(np.arange(300))
    assert len(train) == pytest.approx(0.75 * len(data.actions), rel=0.01)
    assert train.times.max() < replay.cut <= replay.questions[0].time
    assert all(question.history.times.max(initial=0) < question.time for question in replay.questions)
    assert any(question.history.times.max(initial=0) >= replay.cut for question in replay.questions)


def test_without_usable_times_each_users_newest_are_held_out():
    _, replay = replay_of([(*row[:3], START) for row in events()])
    assert replay.cut == NEVER
    assert set(replay.train.lengths) == {27}
    assert replay.later[0].size == 0
