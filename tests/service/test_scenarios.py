"""Saved options, and the records of what they show."""

import csv
import io
import json
import time

import pytest

from penchant import clock, limits
from penchant.client import Client
from penchant.errors import NotFound
from penchant.store import shown
from tests.support import world

USER = "horror-fan-0"


def save(server, name="home", **options):
    return server.call("PUT", f"/scenarios/{name}", options)


def today(server, name="home"):
    stats = server.get(f"/scenarios/{name}/stats", days=2)
    assert [stats[figure] for figure in ("lists", "value")] == [
        sum(day[figure] for day in stats["days"]) for figure in ("lists", "value")
    ]
    return [stats[figure] for figure in ("lists", "clicks", "goals", "value")]


def test_a_request_gets_the_saved_options_with_its_own_on_top_and_its_filters_added(trained):
    options = {"n": 4, "where": {"year": {"gte": 2000}}, "boost": [{"where": {"genre": "drama"}, "factor": 500.0}]}
    assert save(trained, **options)["options"]["n"] == 4
    assert trained.top(USER, scenario="home") == trained.listed(user=USER, **options)
    both = trained.listed(user=USER, **options | {"n": 50, "where": {"year": {"gte": 2000, "lt": 2002}}})
    assert both == trained.top(USER, scenario="home", n=50, where=["year>=1995", "year<2002"])
    assert both[1:] == trained.listed(user=USER, scenario="home", n=50, where={"year": {"lt": 2002}}, exclude=both[:1])
    save(trained, order="newest", n=1)
    assert trained.top(USER, scenario="home") == ["drama-29"]


def test_every_kind_of_list_is_recorded_and_a_plain_one_is_not(trained):
    save(trained, n=3)
    answers = [
        trained.get(f"/recommend/{USER}", scenario="home"),
        trained.get(f"/recommend/{USER}", scenario="home"),
        trained.get(f"/recommend/{USER}", scenario="home", explain=True),
        trained.get(f"/onboard/{USER}", scenario="home"),
        trained.post("/similar", {"items": ["drama-1"], "user": USER, "scenario": "home"}),
        trained.post("/page", {"user": USER, "rows": [{"scenario": "home", "because": True}, {}]})["rows"][0],
    ]
    nobodys = [
        trained.get("/similar/drama-1", scenario="home"),
        trained.post("/recommend", {"users": [USER], "scenario": "home"}),
    ]
    assert "list_id" not in trained.get(f"/recommend/{USER}")
    assert len({answer["list_id"] for answer in answers + nobodys}) == today(trained)[0] == 8
    recorded = [(one["list_id"], one["items"]) for one in trained.get("/export/user", user=USER)["lists"]]
    assert recorded == [(answer["list_id"], [entry["item"] for entry in answer["items"]]) for answer in answers]
    assert {len(answer["items"]) for answer in answers + nobodys} == {3}


def test_clicks_count_once_whatever_is_retried_corrected_or_merged(trained):
    save(trained)
    trained.call("PATCH", "/settings", {"goal": ["purchase"]})
    own = {"user": "guest", "item": "drama-1", "list_id": trained.get("/recommend/guest", scenario="home")["list_id"]}
    events = [own | {"type": kind, "timestamp": time.time(), "value": 5.0} for kind in ("view", "purchase", "dismiss")]
    others = [
        own | {"type": "purchase", "list_id": given, "value": 1} for given in (None, "mine", "s99-0123456789abcdef")
    ]
    trained.post("/events", events + others)
    trained.post("/events", events)
    assert today(trained) == [1, 2, 1, 5]
    trained.post("/events", events[1] | {"value": 7.5})
    trained.post("/users/merge", {"from": "guest", "into": USER})
    assert today(trained) == [1, 2, 1, 7.5]
    assert len(trained.get("/export/user", user=USER)["lists"]) == 1


def test_shown_items_stay_out_of_lists_and_exports_for_so_many_days(trained, trained_site, monkeypatch):
    save(trained, "email", n=5, exclude_shown_days=7)
    other = trained_site.serve_inline(worker=False)

    def exported(text):
        rows = list(csv.DictReader(io.StringIO(text)))
        assert len({row["list_id"] for row in rows}) == 240
        return [row["item"] for row in rows if row["user"] == USER]

    picks = trained.top(USER, scenario="email") + other.top(USER, scenario="email")
    picks += exported(trained_site.run_inline("export", "recommendations", "--scenario", "email").stdout)
    picks += exported(trained.http.get("/export/recommendations?scenario=email").text)
    assert picks == trained.top(USER, n=20)
    later = clock.now() + 8 * 86_400 * clock.SECOND
    monkeypatch.setattr(clock, "now", lambda: later)
    assert trained.top(USER, scenario="email") == picks[:5]


def test_records_go_with_their_user_and_expire(trained, trained_site, monkeypatch):
    save(trained)
    other = trained_site.serve_inline(worker=False)
    for user in USER, "only-looked", "comedy-fan-1":
        trained.top(user, scenario="home")
    other.top(USER, scenario="home")  # which that process stores after the deletion
    for user in USER, "only-looked":
        trained.call("DELETE", f"/users/{user}")
    assert today(other)[0] == 4
    for user in USER, "only-looked":
        trained.refused(404, "GET", "/export/user", params={"user": user})
    db, later = trained_site.database(), clock.now() + (limits.SHOWN_DAYS + 1) * 86_400 * clock.SECOND
    assert (db.write(shown.expire), len(trained.get("/export/user", user="comedy-fan-1")["lists"])) == (False, 1)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert (db.write(shown.expire), "lists" in trained.get("/export/user", user="comedy-fan-1")) == (True, False)


def test_a_version_that_is_named_is_kept(trained_site):
    server = trained_site.serve_inline(keep_versions=2)
    save(server, version=1)
    for _ in range(3):
        server.train(algorithm="pmf", params={"epochs": 1}, activate="always")
    rows = server.post("/page", {"user": USER, "rows": [{}, {"scenario": "home"}]})["rows"]
    assert [row["model_version"] for row in rows] == [4, 1]
    assert len({entry["item"] for row in rows for entry in row["items"]}) == 20
    server.rate("ada", "comedy-1", 5)
    assert server.top("ada", scenario="home") == server.top("ada", version=1)
    server.call("DELETE", "/scenarios/home")
    server.train(algorithm="pmf", params={"epochs": 1}, activate="always")
    assert [version["version"] for version in server.get("/models")["models"]] == [5, 4]


@pytest.mark.parametrize("new_site", ["sqlite"], indirect=True)
def test_mistakes_are_refused_when_they_are_saved(trained):
    for status, options, cause in [
        (422, {"where": {"gnre": "drama"}}, "'gnre'"),
        (422, {"user": "ada"}, "user: unknown field"),
        (422, {"cursor": "abc"}, "cannot be saved"),
        (422, {"exclude_shown_days": 91}, "90"),
        (404, {"version": 9}, "no version 9"),
    ]:
        assert cause in trained.refused(status, "PUT", "/scenarios/home", json=options)
    for method, path, body in (
        ("GET", f"/recommend/{USER}?scenario=home", None),
        ("POST", "/page", {"rows": [{"scenario": "home"}]}),
    ):
        assert "no scenario 'home'" in trained.refused(404, method, path, json=body)


def test_a_scenario_cannot_give_a_read_key_reasons(trained_site):
    server = trained_site.serve_inline(worker=False, admin_key="admin")
    save(server, explain=True)
    reader = {"Authorization": f"Bearer {server.post('/keys', {'scope': 'read'})['key']}"}
    assert server.get(f"/recommend/{USER}", scenario="home")["items"][0]["because"]
    assert "write" in server.refused(403, "GET", f"/recommend/{USER}?scenario=home", headers=reader)


@pytest.mark.parametrize("new_site", ["sqlite"], indirect=True)
def test_the_commands_and_the_client_do_it_all(trained, trained_site):
    run = trained_site.run_inline
    run("scenarios", "put", "home", '{"n": 2, "where": {"genre": "drama"}}')
    run("experiments", "start", "first", "home", '{"old": {}, "new": {"n": 3}}', "--weight", 1, "--weight", 3)
    answer = json.loads(run("recommend", USER, "--scenario", "home", "--json").stdout)
    assert world.genres(entry["item"] for entry in answer["items"]) == ["drama"] * {"old": 2, "new": 3}[answer["arm"]]
    assert "No winner yet" in run("experiments", "show", "first").stdout
    assert "first" in run("scenarios", "list").stdout
    assert "no folder" in run("export", "recommendations", "no/such.csv", "--scenario", "home", check=False).stderr
    run("experiments", "stop", "first", "--adopt", "new")
    assert "stopped" in run("experiments", "list").stdout
    assert json.loads(run("scenarios", "stats", "home", "--json").stdout)["lists"] == 1
    with Client(trained.url) as client:
        assert client.scenario("home").options["n"] == len(client.recommend(USER, scenario="home").items) == 3
        assert client.experiment("first").arms[answer["arm"]].users == 1
        client.delete_experiment("first")
        client.save_scenario("other", order="trending")
        client.start_experiment("second", "other", {"a": {}, "b": {"window": "week"}}, metric="clicks")
        assert [one.name for one in client.experiments()] == ["second"]
        assert client.stop_experiment("second").status == "stopped"
        assert client.scenario_stats("home", days=3).lists == 2
        client.delete_scenario("other")
        run("scenarios", "delete", "home")
        run("experiments", "delete", "second")
        assert client.scenarios() == client.experiments() == []
        with pytest.raises(NotFound):
            client.scenario("home")
