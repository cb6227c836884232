"""What the pages say, on both databases."""

import json
import random
import re
import time
from contextlib import closing

import pytest

from penchant import clock
from penchant.console import events as events_page
from penchant.console import scenario_form
from penchant.console.rendering import TEMPLATES
from penchant.schemas.experiments import ScenarioOptions
from penchant.store import browsing, events
from tests.console.tools import on_sqlite, text, words

NAMES = "events", "scenarios", "scenario", "experiments", "models", "explore", "explore?q=a", "try", "import"
PAGES = ["/", *(f"/console/{name}" for name in NAMES)]


def test_every_page_opens_with_no_data_with_one_rating_and_with_its_model(server):
    assert "Add your first ratings" in "".join(text(server, path) for path in PAGES)
    server.rate("ada", "alien", 5)
    server.post("/items", {"item": "dune"})
    paths = [*PAGES, "/console/user?id=ada", "/console/item?id=alien", "/console/item?id=dune"]
    assert "No model is live yet" in "".join(text(server, path) for path in paths)
    server.train()
    assert "too little data" in "".join(text(server, path) for path in paths)


def test_models_shows_the_leaderboard_and_the_gate(trained):
    [version] = trained.get("/models")["models"]
    shown = text(trained, "/console/models")
    assert version["decision"]["reason"] in shown
    assert all(f"{entry['metrics']['ndcg']:.4f}" in shown for entry in version["leaderboard"])


def test_a_failed_job_is_shown_with_its_cause(server):
    assert server.http.post("/console/train").status_code == 303
    job = server.finish(server.get("/jobs")["jobs"][0])
    assert all(job["error"] in text(server, path) for path in ("/", "/console/models"))


def test_a_users_ratings_are_sorted_as_asked(server):
    for day, (item, stars) in enumerate({"middle": 3, "worst": 1, "best": 5, "newest": 2}.items(), 1):
        server.rate("ada", f"<{item}>", stars, timestamp=f"2020-01-0{day}T00:00:00Z")
    for sort in "best", "worst", "newest":
        assert re.search("<(.+?)>", text(server, "/console/user", id="ada", sort=sort))[1] == sort


def test_an_exact_id_comes_before_other_matches(server):
    others = [f"{number}-7" for number in range(20)]
    server.post("/items", [*({"item": name, "title": name} for name in others), {"item": "7", "title": "Seven"}])
    server.post("/users", [{"user": name} for name in (*others, "7")])
    assert re.search("Users 7 nothing yet 0-7 .* Items Seven 7-7 0-7", text(server, "/console/explore", q="7"))
    assert "No user matches" in text(server, "/console/explore", q="%")


@pytest.mark.parametrize("path", ["/console/explore", "/console/try"])
def test_a_short_title_is_found_among_the_many_that_contain_it(server, path):
    titles = [*(f"Super {number}" for number in range(20)), "Cup", "Seven Up", "Up in the Air (2009)", "Úp (2009)"]
    server.post("/items", [{"item": number, "title": title} for number, title in enumerate(titles)])
    assert re.search(r"Úp \(2009\) .*Up in the Air .*Seven Up .*Cup .*Super 0", text(server, path, q="UP"))


@pytest.mark.parametrize(
    ("typed", "title"),
    [
        ("Schindler’s", "Schindler's List"),
        ("oceans eleven", "Ocean's Eleven"),
        ("spiderman", "Spider-Man"),
        ("spider-man 2", "Spider Man 2"),
        ("the game", "Game, The (1997)"),
        ("ИВАН", "Иван Грозный"),
        ("titled_4", None),
        ("8 ", "?"),
        ("?", "?"),
        ("e.t.", "E.T."),
    ],
)
def test_search_forgives(server, typed, title):
    titles = ["Schindler's List", "Ocean's Eleven", "Spider-Man", "Spider Man 2", "Game, The (1997)", "Иван Грозный"]
    titles += ["Gamer", "The Games", "?", "Heat", "E.T."]
    server.post("/items", [{"item": "untitled_42"}, *({"item": n, "title": own} for n, own in enumerate(titles))])
    assert title in [item["title"] for item in server.get("/items", q=typed)["items"]]
    assert f"Items {title or 'untitled_42'}" in text(server, "/console/explore", q=typed)


def test_users_are_found_in_any_script_and_results_have_pages(server):
    server.post("/users", [{"user": f"Иван {number:02}"} for number in range(13)])
    server.post("/items", [{"item": "blank", "title": "  ", "hidden": True}, {"item": " "}])
    assert "Иван 11 nothing yet Page 1 Next" in text(server, "/console/explore", q="иван ")
    assert "Users Иван 12 nothing yet Page 2 Previous" in text(server, "/console/explore", q="иван", page=2)
    assert "Hidden items blank hidden" in text(server, "/console/explore", hidden=True)
    assert "Items ' '" in text(server, "/console/explore", q=" ")
    assert [[item["item"] for item in server.get("/items", hidden=one)["items"]] for one in (1, 0)] == [
        ["blank"],
        [" "],
    ]


@pytest.mark.parametrize(
    ("low", "high", "rating", "steps"),
    [(-10, 10, 0, range(-10, 11, 2)), (1, 10, 7, range(1, 11)), (1, 5, 3.5, [n / 2 for n in range(2, 11)])],
)
def test_the_rating_buttons_show_the_real_scale(server, low, high, rating, steps):
    server.call("PATCH", "/settings", {"rating_min": low, "rating_max": high})
    server.rate("ada", "alien", rating)
    assert f"alien {' '.join(f'{step:g}' for step in steps)} Skip" in text(server, "/console/try")
    assert f"Your answers alien {rating} Undo" in text(server, "/console/try", answer=f'["alien", {rating}]')


@on_sqlite
def test_a_changed_rating_is_compared_with_the_one_before_and_a_low_one_is_explained(trained):
    same = trained.http.get("/console/try", params={"given": '{"drama-0": 5}', "answer": '["drama-0", 5]'})
    assert "badge" not in same.text
    entry = {"item": "cult", "title": None, "features": {}, "rating": None}
    reasons = [{"item": "flop", "title": None, "type": None, "content": False, "rating": own} for own in (1, 4)]
    ranked, scale = TEMPLATES.get_template("parts.html").module.ranked, trained.get("/settings")
    assert ["a low rating" in ranked([entry | {"because": [one]}], scale) for one in reasons] == [True, False]


@on_sqlite
def test_a_model_of_random_numbers_is_not_green(server):
    draw = random.Random(1)
    rows = [{"user": n % 400, "item": draw.randrange(300), "rating": draw.randint(1, 5)} for n in range(8000)]
    server.post("/ratings", rows)
    server.train()
    assert re.search("Overview Lists No better than popular items .* no closer than", text(server, "/"))
    assert not any(re.search('class="[^"]*good', server.http.get(path).text) for path in ("/", "/console/models"))


@on_sqlite
def test_models_speaks_of_a_pin_only_while_it_lasts(trained):
    trained.post("/models/1/activate")
    trained.train()
    assert "another version is pinned" in text(trained, "/console/models")
    trained.http.post("/console/unpin")
    assert "another version is pinned" not in text(trained, "/console/models")


@on_sqlite
def test_training_is_offered_only_with_data_and_promised_only_if_it_is_coming(site):
    server = site.serve_inline(worker=False, auto_train=True)
    assert "/console/train" not in server.http.get("/console/models").text
    server.rate("ada", "alien", 5)
    assert "starts by itself" in text(server, "/")
    server.http.post("/console/cancel", params={"job": server.post("/train")["id"]})
    assert "may be ten minutes away. Train now" in text(server, "/")


def test_the_volume_follows_every_way_in_which_events_come_and_go(shared, server):
    now, day = time.time(), 86_400
    rows = [
        {"user": user, "item": item, "type": kind, "timestamp": now - ago * day}
        for user in ("ada", "ben", "cleo", "dan")
        for item in ("alien", "heat")
        for kind, ago in (("view", 0), ("view", 2), ("cart", 1), ("purchase", 0))
    ]
    with closing(shared[0].database()) as db:

        def last_days():
            return {name: counts[-3:] for name, counts in db.read(events_page.volume).series.items()}

        for _ in range(2):
            server.post("/events", rows)
        assert last_days() == {"view": [8, 0, 8], "cart": [0, 8, 0], "purchase": [0, 0, 8]}
        server.post("/users/merge", {"from": "dan", "into": "cleo"})
        server.call("DELETE", "/users/ben")
        server.call("DELETE", "/items/heat", purge=True)
        server.call("DELETE", "/events", user="ada", type="cart")
        db.write(events.expire, int((now - 1.5 * day) * clock.SECOND), 0)
        assert last_days() == {"view": [0, 0, 2], "cart": [0, 1, 0], "purchase": [0, 0, 2]}
    assert "view 2 in all" in text(server, "/console/events")
    assert re.search("3 events alien .*cart$", text(server, "/console/user", id="cleo"))


@pytest.mark.parametrize(
    "options",
    [
        {"n": 6, "order": "trending", "window": "week", "repeats": True, "diversity": 0.25, "exclude_shown_days": 7},
        {"where": {"genre": {"in": ["a", "b"], "not": "c"}, "year": {"gte": 1990}, "added": {"gt": "now-7d"}}},
        {"boost": [{"where": {"brand": "A x B"}, "factor": 2.5}], "max_per": {"brand": 2}, "fields": ["a b"]},
        {"pin": [{"item": "a:b", "position": 1}], "repeats": ["view"], "min_rating": 4, "exclude": ["x"]},
        {"where": {"a:b": "c\nd", "year": 1990}, "boost": [{"where": {"a": 1, "b": 2}, "factor": 2}], "repeats": False},
    ],
)
def test_the_scenario_form_loses_no_option(options):
    saved = ScenarioOptions.model_validate(options).given()
    assert scenario_form.options_of(scenario_form.typed_for(saved)).given() == saved


@on_sqlite
def test_mistakes_in_the_forms_are_named_by_their_labels(trained):
    trained.call("PUT", "/scenarios/home", {"n": 3})
    start = {"name": "a", "scenario": "home", "metric": "goals", "control": "current", "challenger": "newest"}
    for path, fields, status, cause in [
        ("scenario", {"new_name": "home"}, 409, "named 'home' already"),
        ("scenario", {"name": "home", "n": "many"}, 422, "Items: Input should be a valid integer"),
        ("scenario", {"name": "home", "boost": "genre:drama"}, 422, "must end in a factor"),
        ("scenario", {"name": "home", "max_per": "genre"}, 422, "of a kind: must look like"),
        ("scenario", {"name": "home", "more": "{"}, 422, "must be an object"),
        ("experiments", start | {"challenger": "current"}, 422, "must all differ"),
        ("scenario", {"name": "home", "n": "5", "based_on": "older"}, 409, "changed elsewhere"),
        ("experiments", start | {"challenger": "personal"}, 422, "give the same lists"),
        ("experiments", start | {"share": "100"}, 422, "share of the users"),
    ]:
        assert cause in words(trained.http.post(f"/console/{path}", data=fields), status)
    assert trained.get("/scenarios/home")["options"] == {"n": 3}
    trained.http.post("/console/experiments", data=start | {"third": "variety", "share": "80"})
    assert [arm["weight"] for arm in trained.get("/experiments/a")["arms"].values()] == [0.8, 0.1, 0.1]


@on_sqlite
def test_an_arm_with_another_scenarios_options_has_none_of_its_own_scenarios_rules(trained):
    rules = {"where": {"genre": "comedy", "year": {"gte": 1995}}, "max_per": {"genre": 1}, "order": "trending"}
    trained.call("PUT", "/scenarios/home", rules)
    wanted = trained.call("PUT", "/scenarios/open", {"where": {"year": {"lt": 2000}}, "n": 4})["options"]
    start = {"name": "a", "scenario": "home", "metric": "goals", "control": "current", "challenger": "like-open"}
    trained.http.post("/console/experiments", data=start)
    users = (f"horror-fan-{number}" for number in range(0, 240, 3))
    user = next(one for one in users if trained.get(f"/recommend/{one}", scenario="home")["arm"] == "like-open")
    assert trained.top(user, scenario="home") == trained.top(user, scenario="open")
    trained.post("/experiments/a/stop", {"adopt": "like-open"})
    assert trained.get("/scenarios/home")["options"] == wanted


@pytest.mark.parametrize(
    ("path", "query", "status", "cause"),
    [
        ("shop", {}, 404, "part of the demo"),
        ("nowhere", {}, 404, "no page /console/nowhere"),
        ("user", {"id": "nobody"}, 404, "no user 'nobody'"),
        ("user", {"id": "ada", "against": 99}, 404, "no version 99"),
        ("user", {"id": "ada", "page": 0}, 422, "page:"),
        ("item", {"id": "a\0b"}, 422, "NUL"),
        ("try", {"given": "{"}, 422, "JSON"),
        ("try", {"given": '{"alien": NaN}'}, 422, "alien"),
        ("try", {"given": '{"alien": 9}'}, 422, "outside the scale"),
        ("try", {"given": json.dumps(dict.fromkeys(range(101)))}, 422, "at most 100"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(server, path, query, status, cause):
    server.rate("ada", "alien", 5)
    assert cause in text(server, f"/console/{path}", status, **query)


def test_the_consoles_own_folder_leads_to_the_overview(server):
    assert server.http.get("/console").headers["location"] == "/"


def test_the_console_is_not_in_the_openapi_document(server):
    assert not [path for path in server.get("/openapi.json")["paths"] if path == "/" or "console" in path]


def test_a_large_histogram_comes_from_a_sample_of_all_the_users(shared, server, monkeypatch):
    rows = [
        {"user": f"{user:03}", "item": item, "rating": 1 + user // 100} for user in range(200) for item in range(10)
    ]
    server.post("/ratings", rows)
    db = shared[0].database()
    assert db.read(browsing.rating_counts) == {1: 1000, 2: 1000}
    monkeypatch.setattr(browsing, "SAMPLE", 200)
    assert db.read(browsing.rating_counts) == {1: 100, 2: 100}
    db.close()
