from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support import world
from tests.support.world import genres

FAN = "horror-fan-0"
THREE_HORRORS = [{"item": f"horror-{n}", "rating": 5} for n in range(3)]


def test_before_any_model_lists_are_popular_and_well_rated(server):
    rows = [
        {"user": u, "item": item, "rating": stars} for u in range(20) for item, stars in (("loved", 5), ("hated", 1))
    ]
    server.post("/ratings", [*rows, {"user": 0, "item": "rare", "rating": 5}])
    answer = server.get("/recommend/stranger")
    assert (answer["model_version"], answer["items"][0]["item"]) == (None, "loved")
    assert {entry["source"] for entry in answer["items"]} == {"popular"}
    assert server.top("1") == ["rare"]
    assert server.get("/recommend/1", explain=True)["items"][0]["because"] == []
    assert server.top("1", offset=5) == []


def test_opposite_tastes_each_get_their_own_items(trained):
    for n, genre in enumerate(world.GENRES):
        entries = trained.get(f"/recommend/{genre}-fan-{n}")["items"]
        assert genres(entry["item"] for entry in entries) == [genre] * 10
        assert {(entry["source"], entry["title"].split()[0]) for entry in entries} == {("personal", genre.title())}
        assert "because" not in entries[0]
    assert {entry["source"] for entry in trained.get("/recommend/stranger")["items"]} == {"popular"}


@pytest.mark.parametrize("with_model", [False, True])
def test_a_rated_item_leaves_the_list_on_every_connection(server, with_model):
    world.fill(server)
    if with_model:
        server.train()
    best = server.top("new")[0]
    server.rate("new", best, 5)
    with httpx.Client(base_url=server.url, headers={"Connection": "close"}, trust_env=False) as fresh:
        for _ in range(50):
            assert best not in [entry["item"] for entry in fresh.get("/recommend/new").json()["items"]]
    assert best in server.top("new", include_rated=True, n=100)


def test_filters_apply_before_the_cut(trained):
    everything = trained.top(FAN, n=1000)
    assert len(everything) == 90 - 18
    assert trained.top(FAN, exclude=everything[:20]) == everything[20:30]
    assert trained.top(FAN, where="genre:drama") == [item for item in everything if "drama" in item][:10]
    assert trained.top(FAN, where=["genre:drama", "genre:comedy"]) == trained.top(FAN, where="genre!=horror")
    late = [item for item in everything if 25 <= int(item.split("-")[1]) < 28]
    assert trained.top(FAN, where=["year>=2015", "year<2018"]) == late
    assert trained.listed(user=FAN, where={"year": {"gte": 2015, "lt": 2018}}) == late
    assert trained.listed(user=FAN, where={"year": [2015, 2016, 2017]}) == late
    assert trained.top(FAN, where=["year:2015", "year:2016", "year:2017"]) == late
    assert trained.listed(user=FAN, candidates=[*everything[:-4:-1], "unknown"]) == everything[-3:]
    assert trained.listed(user=FAN, candidates=[]) == []
    good = trained.get(f"/recommend/{FAN}", n=1000, min_rating=3.5, order="rating")["items"]
    assert 3.5 <= good[-1]["rating"] == min(entry["rating"] for entry in good)


def test_an_unknown_feature_is_an_error_but_no_match_is_an_empty_list(trained):
    assert "'colour'" in trained.refused(422, "GET", f"/recommend/{FAN}", params={"where": "colour:red"})
    assert "genre:Comedy" in trained.refused(422, "GET", f"/recommend/{FAN}", params={"where": "horror"})
    assert "twice" in trained.refused(422, "GET", f"/recommend/{FAN}", params={"where": ["year>1", "year>2"]})
    assert "explian" in trained.refused(422, "GET", f"/recommend/{FAN}", params={"explian": "true"})
    assert trained.top(FAN, where="genre:western") == []
    trained.post("/items", {"item": "once", "features": {"colour": "red"}})
    trained.call("DELETE", "/items/once")
    assert trained.top(FAN, where="colour:red") == []


def test_a_change_to_an_item_holds_from_the_next_request(trained):
    first, second, third = trained.top(FAN, n=3, where="genre:horror")
    trained.call("PATCH", f"/items/{first}", {"hidden": True})
    trained.call("PATCH", f"/items/{second}", {"features": {"genre": ["western"]}, "title": "Renamed"})
    trained.call("DELETE", f"/items/{third}", purge=True)
    assert trained.get("/predict", user=FAN, item=third)["source"] == "popular"
    trained.post("/items", {"item": "new", "features": {"genre": ["western"]}})
    assert not {first, second, third} & set(trained.top(FAN, n=1000, where="genre:horror"))
    westerns = trained.get(f"/recommend/{FAN}", where="genre:western")["items"]
    assert {(entry["item"], entry["title"]) for entry in westerns} == {(second, "Renamed"), ("new", None)}
    for path in "/recommend/stranger", "/similar/horror-0", "/onboard/stranger":
        assert not {first, third} & {entry["item"] for entry in trained.get(path, n=1000)["items"]}
    trained.call("PATCH", f"/items/{first}", {"hidden": False})
    assert first in trained.top(FAN)


def test_a_boost_multiplies_the_score(trained):
    def scores(**more):
        return {
            entry["item"]: entry["score"]
            for entry in trained.post("/recommend", {"user": FAN, "n": 100, **more})["items"]
        }

    plain, boosted = scores(), scores(boost=[{"where": {"genre": "drama"}, "factor": 50}])
    assert boosted == pytest.approx({item: s * (50 if "drama" in item else 1) for item, s in plain.items()}, rel=1e-4)
    assert list(boosted.values()) == sorted(boosted.values(), reverse=True)


@pytest.mark.parametrize("options", [{}, {"diversity": 0.7}, {"order": "rating"}])
def test_pages_neither_repeat_nor_skip(trained, options):
    pages = [item for offset in range(0, 77, 7) for item in trained.top(FAN, n=7, offset=offset, **options)]
    assert pages == trained.top(FAN, n=100, **options)
    assert len(set(pages)) == 72


def test_diversity_widens_a_list(trained):
    varied, plain = (genres(trained.top(FAN, n=16, diversity=diversity)) for diversity in (1, 0))
    assert varied.count("horror") < plain.count("horror")


def test_removing_the_top_reason_lowers_the_score(trained):
    best = trained.get(f"/recommend/{FAN}", explain=True)["items"][0]
    reason = best["because"][0]
    assert trained.get("/ratings", user=FAN, item=reason["item"])["ratings"][0]["rating"] == reason["rating"]
    assert reason["title"].startswith("Horror")
    trained.call("DELETE", "/ratings", user=FAN, item=reason["item"])
    after = trained.post("/recommend", {"user": FAN, "candidates": [best["item"]]})["items"][0]
    assert after["score"] < best["score"]


def test_reasons_quote_ratings_beyond_the_scale_that_the_model_knew(trained):
    trained.call("PATCH", "/settings", {"rating_max": 10})
    answer = trained.post("/recommend", {"ratings": [row | {"rating": 10} for row in THREE_HORRORS], "explain": True})
    assert answer["items"][0]["because"][0]["rating"] == 10


def test_a_shown_rating_meets_itself_as_min_rating(trained):
    for entry in trained.get(f"/recommend/{FAN}", n=20)["items"]:
        assert entry["item"] in trained.top(FAN, n=100, min_rating=entry["rating"])


def test_a_visitor_gets_a_stored_users_list_and_nothing_is_stored(trained):
    before = trained.get("/stats")
    visitor = trained.post("/recommend", {"ratings": THREE_HORRORS})["items"]
    assert trained.get("/stats") == before
    trained.post("/ratings", [row | {"user": "twin"} for row in THREE_HORRORS])
    assert [entry["item"] for entry in visitor] == trained.top("twin")
    assert trained.post("/recommend", {"ratings": THREE_HORRORS})["items"] == trained.get("/recommend/twin")["items"]
    assert "ratings[0].rating" in trained.refused(
        422, "POST", "/recommend", json={"ratings": [{"item": "a", "rating": 9}]}
    )


def test_what_if_ratings_lie_on_top_of_stored_ones(trained):
    trained.post("/ratings", [row | {"user": "u"} for row in THREE_HORRORS])
    change = [{"item": "horror-0", "rating": 1}, {"item": "drama-0", "rating": 5}]
    before, imagined = trained.top("u"), trained.listed(user="u", ratings=change)
    assert trained.top("u") == before != imagined
    trained.post("/ratings", [row | {"user": "u"} for row in change])
    assert trained.top("u") == imagined


def test_disliked_items_do_not_pull_in_their_neighbours(trained):
    assert "horror" not in genres(trained.listed(ratings=[row | {"rating": 1} for row in THREE_HORRORS]))


def test_a_group_gets_nothing_that_a_member_rated(trained):
    members = [FAN, "comedy-fan-1"]
    rated = {row["item"] for user in members for row in trained.get("/ratings", user=user)["ratings"]}
    for group in "average", "least_misery":
        assert (
            set(trained.listed(users=members, group=group, n=100)) == {item["item"] for item in world.items()} - rated
        )
    worst = trained.post("/recommend", {"users": members, "group": "least_misery", "order": "rating"})["items"][0]
    own = trained.post("/predict", [{"user": user, "item": worst["item"]} for user in members])["predictions"]
    assert worst["rating"] == pytest.approx(min(found["rating"] for found in own), abs=0.05)
    assert "users" in trained.refused(422, "POST", "/recommend", json={"users": members, "user": FAN})


def test_similar_items_share_a_genre_even_without_ratings(trained):
    trained.post("/items", {"item": "unrated", "features": {"genre": ["comedy"]}})
    for item, genre in ("horror-1", "horror"), ("drama-29", "drama"), ("unrated", "comedy"):
        neighbours = [entry["item"] for entry in trained.get(f"/similar/{item}", n=5)["items"]]
        assert genres(neighbours) == [genre] * 5
        assert item not in neighbours


def test_onboarding_asks_about_unrated_items(trained):
    asked = [entry["item"] for entry in trained.get("/onboard/new", n=5)["items"]]
    assert [entry["item"] for entry in trained.get("/onboard/new", n=2, offset=3)["items"]] == asked[3:]
    trained.rate("new", asked[0], 4)
    assert len(set(asked)) == 5
    assert asked[0] not in [entry["item"] for entry in trained.get("/onboard/new")["items"]]
    assert (
        genres(entry["item"] for entry in trained.get("/onboard/new", n=3, where="genre:drama")["items"])
        == ["drama"] * 3
    )


def test_lists_that_wait_together_equal_those_asked_for_alone(trained):
    """Equal options are ranked in one call, and a bad filter fails only the requests that hold it."""
    users = [f"{world.GENRES[n % 3]}-fan-{n}" for n in range(24)] + [FAN, "stranger"]
    options = [{"n": 3}, {"order": "rating"}, {"where": "year>=2015", "n": 20}, {"where": "colour:red"}]
    asks = [(user, query) for query in options for user in users]
    with ThreadPoolExecutor(len(users)) as pool:
        answers = list(pool.map(lambda ask: trained.http.get(f"/recommend/{ask[0]}", params=ask[1]), asks))
    for (user, query), answer in zip(asks, answers, strict=True):
        alone = trained.http.get(f"/recommend/{user}", params=query | {"offset": 0})  # spelled anew, so not cached
        assert (answer.status_code, answer.json()) == (alone.status_code, alone.json())
    assert [answer.status_code for answer in answers].count(422) == len(users)
