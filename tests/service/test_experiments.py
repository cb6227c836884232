"""Experiments, through real processes, and the statistics behind their verdicts."""

import time
from collections import Counter

import numpy as np
import pytest

from benchmarks.experiments import named_winners
from penchant.experiments import inference
from penchant.experiments.inference import Sample
from tests.support.server import wait_for

ARMS = {"trending": {"order": "trending"}, "personal": {}}
CLOSE = {"Connection": "close"}  # so that requests reach either process


def start(server, name="test", arms=ARMS, **more):
    server.call("PUT", "/scenarios/home", {"n": 3})
    return server.post("/experiments", {"name": name, "scenario": "home", "arms": arms, **more})


def shown(server, user):
    return server.http.get(f"/recommend/{user}?scenario=home", headers=CLOSE).json()


def totals(server, figure, name="test"):
    return sum(arm[figure] for arm in server.get(f"/experiments/{name}")["arms"].values())


def test_an_experiment_from_start_to_adoption_on_two_api_processes(trained_site):
    server = trained_site.serve("--workers", 2, "--no-worker")
    server.call("PATCH", "/settings", {"goal": ["purchase"]})
    users = [f"visitor-{n}" for n in range(400)]
    server.post(
        "/events",
        [{"user": user, "item": "drama-1", "type": "purchase", "timestamp": time.time() - 5} for user in users[:50]],
    )
    assert start(server)["winner"] is None
    lists = {user: shown(server, user) for user in users}
    assert all(shown(server, user)["arm"] == lists[user]["arm"] for user in users[:40])

    expected, events = {arm: Counter() for arm in ARMS}, []
    for number, (user, answer) in enumerate(lists.items()):
        buys = number % 10 < (9 if answer["arm"] == "personal" else 2)
        own = {"user": user, "item": answer["items"][0]["item"]}
        events += [
            own | {"type": "view", "list_id": answer["list_id"]},
            *[own | {"type": "purchase", "value": 2.5}] * buys,
        ]
        expected[answer["arm"]].update(users=1, lists=1 + (number < 40), clicks=1, goals=buys, value=2.5 * buys)
    server.post("/events", events)
    wait_for(lambda: totals(server, "lists") == 440)
    report = server.get("/experiments/test")
    assert {arm: {name: report["arms"][arm][name] for name in own} for arm, own in expected.items()} == expected
    personal = report["arms"]["personal"]
    assert (report["status"], report["winner"], report["arms"]["trending"]["lift"]) == ("running", "personal", None)
    assert 0 < personal["low"] < personal["lift"]
    assert report["verdict"].startswith("personal beats trending")

    stopped = server.post("/experiments/test/stop", {"adopt": "trending"})
    server.post("/events", {"user": users[0], "item": "drama-2", "type": "purchase"})
    assert (
        server.get("/experiments/test")
        == stopped
        == report | {"status": "stopped", "adopted": "trending", "stopped_at": stopped["stopped_at"]}
    )
    assert server.get("/scenarios/home")["options"] == {"n": 3, "order": "trending"}
    answers = [shown(server, "horror-fan-0") for _ in range(20)]
    assert all("arm" not in answer and answer["items"][0]["source"] == "popular" for answer in answers)
    before = server.get("/scenarios/home/stats")["lists"]
    assert server.process.stop() == 0
    assert trained_site.serve_inline(worker=False).get("/scenarios/home/stats")["lists"] == 460 >= before


def test_a_merged_visitor_counts_once_and_a_deleted_user_not_at_all(trained):
    start(trained)
    first = shown(trained, "guest")["arm"]
    for user in "ada", "ben":
        shown(trained, user)
    trained.post(
        "/events", [{"user": user, "item": "drama-1", "type": "view", "value": 1} for user in ("guest", "ada", "ben")]
    )
    trained.post("/ratings", [{"user": "ada", "item": f"drama-{stars}", "rating": stars} for stars in (3, 4)])
    assert [totals(trained, figure) for figure in ("users", "goals", "value")] == [3, 4, 3]
    trained.post("/users/merge", {"from": "guest", "into": "ada"})
    assert [totals(trained, figure) for figure in ("users", "goals", "value")] == [2, 4, 3]
    assert trained.get("/export/user", user="ada")["arms"] == {"test": first}
    trained.call("DELETE", "/users/ben")
    trained.call("DELETE", "/ratings", user="ada", item="drama-4")
    assert [totals(trained, figure) for figure in ("users", "goals", "value")] == [1, 2, 2]


def test_a_deleted_huge_value_leaves_no_trace_in_the_interval(trained):
    start(trained, metric="value")
    trained.http.get("/export/recommendations?scenario=home")
    users = [row["user"] for row in trained.get("/users", limit=240)["users"]]
    sale = {"item": "drama-1", "type": "purchase"}
    trained.post("/events", [sale | {"user": user, "value": n % 7} for n, user in enumerate(users)])
    before = trained.get("/experiments/test")
    trained.post("/events", [sale | {"user": user, "type": "scan", "value": 4006381333931} for user in users[:10]])
    assert totals(trained, "value") > 1e13
    for user in users[:10]:
        trained.call("DELETE", "/events", user=user, type="scan")
    assert trained.get("/experiments/test") == before


def test_a_click_counts_if_its_list_is_the_experiments_whatever_the_clock_says(trained):
    trained.call("PUT", "/scenarios/home", {"n": 3})
    earlier = shown(trained, "ada")
    start(trained)
    click = {"user": "ada", "type": "view", "timestamp": time.time() - 30}
    for answer, item in (earlier, "drama-1"), (shown(trained, "ada"), "drama-2"):
        trained.post("/events", click | {"item": item, "list_id": answer["list_id"]})
    assert (totals(trained, "clicks"), totals(trained, "goals")) == (1, 1)


def test_arms_follow_their_weights_in_an_export_and_may_name_a_version(trained):
    challenger = trained.train(algorithm="pmf", activate="never")
    start(trained, arms={"live": {}, "challenger": {"version": challenger}}, weights={"challenger": 1, "live": 3})
    text = trained.http.get("/export/recommendations?scenario=home&format=jsonl").text
    arms = trained.get("/experiments/test")["arms"]
    assert (arms["live"]["users"] + arms["challenger"]["users"], 30 < arms["challenger"]["users"] < 90) == (240, True)
    assert (
        text.count(f'"model_version":{challenger},')
        == text.count('"arm":"challenger"')
        == 3 * arms["challenger"]["users"]
    )
    served = {(answer["arm"], answer["model_version"]) for answer in (shown(trained, n) for n in range(60))}
    assert served == {("live", 1), ("challenger", challenger)}


@pytest.mark.parametrize("new_site", ["sqlite"], indirect=True)
def test_mistakes_are_named(trained):
    start(trained)
    trained.call("PUT", "/scenarios/other", {})
    new = {"name": "new", "scenario": "other", "arms": ARMS}
    for status, change, cause in [
        (409, {"scenario": "home"}, "'test' is running"),
        (409, {"name": "test"}, "named 'test' already"),
        (404, {"scenario": "hom"}, "no scenario 'hom'"),
        (422, {"arms": {"only": {}}}, "at least 2"),
        (422, {"arms": {"a": {}, "b": {"fields": ["prise"]}}}, "arms.b: fields"),
        (422, {"weights": {"trending": 1, "persnal": 1}}, "one for each arm"),
    ]:
        assert cause in trained.refused(status, "POST", "/experiments", json=new | change)
    assert "only trending, personal" in trained.refused(422, "POST", "/experiments/test/stop", json={"adopt": "x"})
    for path in "/scenarios/home", "/experiments/test":
        assert "stop it first" in trained.refused(409, "DELETE", path)
    trained.post("/experiments/test/stop", {"adopt": "trending"})
    assert "adopted already" in trained.refused(409, "POST", "/experiments/test/stop", json={"adopt": "personal"})


@pytest.mark.parametrize("weights", [(0.5, 0.5), (0.9, 0.1)])
def test_equal_arms_seldom_have_a_winner_however_often_they_are_read(weights):
    assert np.mean([bool(found) for found in named_winners(1000, 2000, weights, lift=0, metric="value")]) <= 0.05


def test_an_interval_holds_the_true_lift_and_leaves_out_zero_only_with_a_winner():
    random, held = np.random.default_rng(0), []
    for _ in range(300):
        arms = [random.poisson(rate * random.lognormal(0, 1, 3000)) for rate in (1, 1.2)]
        [found] = inference.comparisons([Sample(len(arm), int(arm.sum()), int(arm @ arm)) for arm in arms])
        assert (found.low > 0) == (found.sign > 0)
        held.append(found.low < 0.2 < found.high)
    assert np.mean(held) >= 0.95


def test_a_control_without_outcomes_can_lose_and_a_skewed_split_is_noticed():
    arms = [Sample(500, 0, 0), Sample(500, 150, 150)]
    assert inference.winner(arms, inference.comparisons(arms)) == 1
    assert inference.winner(arms[::-1], inference.comparisons(arms[::-1])) == 0
    assert (inference.is_split_off([5060, 4940], [0.5, 0.5]), inference.is_split_off([5400, 4600], [0.5, 0.5])) == (
        False,
        True,
    )
