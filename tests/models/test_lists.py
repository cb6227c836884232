"""What lists, explanations, similar items and questions should look like, also on awkward data."""

from dataclasses import replace

import numpy as np
import pytest

from penchant_models.data import IdMap, Ratings, Scale
from penchant_models.lists import Query
from penchant_models.rating.model import SOURCES
from penchant_models.recommender import Recommender
from tests.models import planted
from tests.models.films import FEATURES, GENRES, films, genres, names, rows, taste_of, trained

HORRORS = ("horror-0", "horror-1", "horror-2")


def fan(version, genre="horror", stars=5.0):
    return taste_of(version, {f"{genre}-{n}": stars for n in range(3)})


def only(version, wanted):
    return np.array([wanted(name) for name in version.items.ids])


@pytest.mark.parametrize("genre", GENRES)
def test_opposite_tastes_each_get_their_own_items(genre):
    assert genres(films(), films().top([fan(films(), genre)], Query())) == [genre] * 10


@pytest.mark.parametrize("features", [FEATURES, None])
def test_disliked_items_do_not_pull_in_their_neighbours(features):
    version = trained(rows(), features=features)
    assert "horror" not in genres(version, version.top([fan(version, stars=1)], Query()))


def test_three_items_with_two_rated_give_one_and_then_none():
    version = trained([("a", "x", 5), ("a", "y", 3), ("b", "z", 4)])
    taste = taste_of(version, {"x": 5, "y": 3})
    assert names(version, version.top([taste], Query())) == ["z"]
    assert names(version, version.top([taste], Query(offset=1))) == []
    assert names(version, version.questions(taste, Query())) == ["z"]


def test_a_list_fills_without_its_top_twenty_and_from_unpopular_items():
    version, tastes = films(), [fan(films())]
    best = version.top(tastes, Query(n=30)).items
    assert version.top(tastes, Query(exclude=best[:20])).items.tolist() == best[20:].tolist()
    obscure = only(version, lambda name: name.startswith("drama-3") and name != "drama-3")
    assert sorted(version.top(tastes, Query(allowed=obscure)).items) == np.flatnonzero(obscure).tolist()


def test_added_items_are_listed_in_the_order_of_their_features():
    version = films()
    new = only(version, lambda name: name.endswith("-new"))
    for genre in GENRES:
        listed = genres(version, version.top([fan(version, genre)], Query(allowed=new)))
        assert (len(listed), listed[0]) == (4, genre)


def test_before_any_training_ties_go_by_position_and_rated_items_stay_out():
    version = Recommender.from_counts(IdMap(map(str, range(500))), np.ones(500), np.full(500, 4), Scale(1, 5))
    ranked = version.top([taste_of(version, {"0": 5})], Query(offset=2, n=3))
    assert names(version, ranked) == ["3", "4", "5"]


@pytest.mark.parametrize("ratings", [{}, {"nobody-knows": 5}])
def test_an_empty_history_gets_popular_items_labelled_so(ratings):
    ranked = films().top([taste_of(films(), ratings)], Query(n=5))
    assert {SOURCES[code] for code in ranked.sources} == {"popular"}
    assert np.median([int(name.split("-")[1]) for name in names(films(), ranked)]) < 8


def test_a_mask_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="allowed has 3 entries"):
        films().top([fan(films())], Query(allowed=np.ones(3, bool)))


@pytest.mark.parametrize("factor", [0.2, 20])
def test_the_scale_hardly_changes_a_list(factor):
    scaled = [(user, item, rating * factor, time) for user, item, rating, time in rows()]
    version = trained(scaled, (factor, 5 * factor), FEATURES)
    for genre in GENRES:
        expected = names(films(), films().top([fan(films(), genre)], Query()))
        assert len({*expected} & {*names(version, version.top([fan(version, genre, 5 * factor)], Query()))}) >= 9


@pytest.mark.parametrize("value", [1, 5])
def test_equal_ratings_still_give_personal_lists(value):
    version = trained([(user, item, value, time) for user, item, _, time in rows()])
    ranked = version.top([fan(version, stars=value)], Query())
    assert np.isfinite(ranked.scores).all()
    assert genres(version, ranked).count("horror") >= 8


def test_a_user_with_100_000_ratings_gets_a_list_and_reasons():
    version = films()
    items = np.resize(np.flatnonzero(only(version, lambda name: name in HORRORS)), 100_000)
    contexts = np.arange(len(items)) // 3
    table = [{"n": n} if n else {} for n in range(contexts[-1] + 1)]
    ratings = Ratings.from_columns(0 * items, items, 0 * items + 5, contexts, [{}], contexts, table)
    taste = version.taste(ratings)
    ranked = version.top([taste], Query(n=3))
    assert genres(version, ranked) == ["horror"] * 3
    assert len(taste.actions) == 3
    assert all(version.explain(taste, ranked.items, Query()))


def test_diversity_widens_a_list():
    tastes = [taste_of(films(), {"horror-0": 5, "horror-1": 5, "comedy-0": 4})]
    plain, varied = (set(genres(films(), films().top(tastes, Query(diversity=d)))) for d in (0, 1))
    assert plain < varied


@pytest.mark.parametrize("query", [Query(), Query(order="rating"), Query(boost=np.full(124, 2, np.float32))])
def test_a_reason_weighs_what_the_score_loses_without_it(query):
    version, ratings = films(), {"horror-0": 5, "horror-7": 4, "horror-9": 5, "comedy-1": 2, "drama-3": 4}
    taste = taste_of(version, ratings)
    ranked = version.top([taste], query)
    for item, score, reasons in zip(*ranked[:2], version.explain(taste, ranked.items, query), strict=True):
        weights = [reason.weight for reason in reasons]
        assert 1 <= len(reasons) <= 3
        assert weights == sorted(weights, reverse=True)
        for reason in reasons:
            rest = dict(ratings)
            assert rest.pop(version.items.ids[reason.item]) == reason.rating
            lower = version.top([taste_of(version, rest)], replace(query, candidates=np.array([item], np.int32)))
            assert 0 < reason.weight == pytest.approx(score - lower.scores[0], rel=1e-3)


def test_no_ratings_give_no_reasons():
    assert films().explain(taste_of(films(), {}), np.array([0, 1], np.int32), Query()) == [[], []]


@pytest.mark.parametrize(
    ("name", "source"), [("drama-0", "personal"), ("drama-39", "personal"), ("drama-new", "features")]
)
def test_similar_items_share_the_genre(name, source):
    ranked = films().similar_to(films().items.positions[name], Query())
    assert genres(films(), ranked) == ["drama"] * 10
    assert name not in names(films(), ranked)
    assert SOURCES[ranked.sources[0]] == source


def test_similar_items_need_no_features_and_fill_under_a_filter():
    version = trained(rows())
    item = version.items.positions["comedy-4"]
    assert genres(version, version.similar_to(item, Query())) == ["comedy"] * 10
    horror = only(version, lambda name: name.startswith("horror"))
    assert genres(version, version.similar_to(item, Query(n=25, allowed=horror))) == ["horror"] * 25


def test_an_item_that_nothing_is_known_of_gets_the_popular_list():
    popular = films().top([taste_of(films(), {})], Query())
    for item in (-1, films().items.positions["blank-new"]):
        np.testing.assert_equal(films().similar_to(item, Query()), popular)


def test_questions_teach_more_than_popular_or_random_items():
    """Newcomers can answer only about the items that they would have rated."""
    world = planted.world(users=700, items=120, each=50)
    version = planted.quick(replace(world, rows=[row for row in world.rows if int(row[0]) < 400]).data(), "fm")
    newcomers = {user: {} for user in range(400, 700)}
    for user, item, rating in world.rows[400 * 50 :]:
        newcomers[int(user)][item] = rating
    items = [str(item) for item in range(120)]

    def error(asked):
        answers = [{item: known[item] for item in asked if item in known} for known in newcomers.values()]
        return planted.rmse(
            [[one.rating for one in version.predict(given, items)] for given in answers], world.truth[400:]
        )

    chosen = error(names(version, version.questions(taste_of(version, {}), Query())))
    assert chosen < error(items[:10])
    assert chosen < error(np.random.default_rng(0).choice(items, 10, replace=False))
