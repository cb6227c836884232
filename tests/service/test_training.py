from contextlib import closing

import pytest

from penchant.schemas.training import TrainRequest
from penchant.store import jobs
from tests.support import world
from tests.support.server import wait_for


def live(server):
    return server.get("/recommend/anyone")["model_version"]


def test_a_few_ratings_lead_to_personal_lists_with_no_other_call(site):
    server = site.serve(auto_train=None, train_effort=None)
    for user, item, stars in ("ada", "alien", 5), ("ada", "heat", 2), ("ben", "alien", 5), ("ben", "dune", 4):
        server.rate(user, item, stars)
    wait_for(lambda: [entry["source"] for entry in server.get("/recommend/ada")["items"]] == ["personal"])
    first = live(server)
    server.post(f"/models/{first}/activate")
    world.fill(server)
    wait_for(lambda: server.get("/models")["models"][0]["ratings"] > 1000)
    server.post("/models/unpin")
    wait_for(lambda: live(server) > first)
    assert all(job["automatic"] for job in server.get("/jobs")["jobs"])


def test_a_version_records_its_leaderboard(trained):
    [version] = trained.get("/models")["models"]
    assert version == trained.get(f"/models/{version['version']}")
    assert (version["active"], version["pinned"], version["decision"]["accepted"]) == (True, False, True)
    errors = {entry["algorithm"]: entry["metrics"]["rmse"] for entry in version["leaderboard"]}
    assert max(errors[name] for name in ("pmf", "cpmf", "fm")) < errors["baseline"]
    assert trained.get("/stats")["changes_since_training"] == 0


def test_rollback_is_one_call_and_holds_until_unpinned(trained):
    first, before = live(trained), trained.get("/recommend/horror-fan-0")
    second = trained.train(algorithm="pmf", activate="always")
    assert (live(trained), trained.get(f"/models/{second}")["algorithm"]) == (second, "pmf")
    assert trained.get("/recommend/horror-fan-0", version=first) == before
    assert trained.post(f"/models/{first}/activate")["pinned"]
    assert trained.get("/recommend/horror-fan-0") == before
    passed_over = trained.train()
    assert live(trained) == first
    assert "pinned" in trained.get(f"/models/{passed_over}")["decision"]["reason"]
    trained.post("/models/unpin")
    assert trained.train() == live(trained)


def test_pruning_spares_the_live_version(trained):
    first = live(trained)
    later = [trained.train(algorithm="pmf", activate="never") for _ in range(7)]
    assert [version["version"] for version in trained.get("/models")["models"]] == [*later[:1:-1], first]
    assert live(trained) == first
    assert "pruned" in trained.refused(404, "GET", "/recommend/u", params={"version": later[0]})


def test_a_failed_job_says_why_and_the_live_version_serves_on(trained):
    first = live(trained)
    for user in trained.get("/users", limit=1000)["users"]:
        trained.call("DELETE", f"/users/{user['user']}")
    job = trained.finish(trained.post("/train"))
    assert (job["status"], job["error"]) == ("failed", "there are no ratings or events to train on")
    assert live(trained) == first


def test_a_diverging_run_fails_with_advice_and_publishes_nothing(trained):
    request = {"algorithm": "pmf", "params": {"learning_rate": 100, "regularization": 100}}  # each step overshoots zero
    job = trained.finish(trained.post("/train", request))
    assert (job["status"], "try a lower learning_rate" in job["error"]) == ("failed", True)
    assert [version["version"] for version in trained.get("/models")["models"]] == [live(trained)] == [1]


def test_a_wild_but_finite_run_is_refused_and_goes_live_only_by_hand(trained):
    wild = trained.train(algorithm="pmf", params={"learning_rate": 100, "regularization": 0})
    assert (live(trained), trained.get(f"/models/{wild}")["decision"]["accepted"]) == (1, False)
    assert trained.post(f"/models/{wild}/activate")["active"]
    assert live(trained) == wild


def test_a_crippled_candidate_is_refused_on_unchanged_data_but_an_honest_choice_is_not(trained):
    first = live(trained)
    crippled = trained.train(algorithm="pmf", params={"epochs": 1, "learning_rate": 0.001})
    assert live(trained) == first
    assert "clearly worse" in trained.get(f"/models/{crippled}")["decision"]["reason"]
    assert trained.train(algorithm="pmf") == live(trained)


def test_another_scale_retires_the_versions_of_deleted_ratings(server):
    server.rate("u", "i", 5)
    server.train()
    server.call("DELETE", "/users/u")
    server.call("PATCH", "/settings", {"rating_min": 0, "rating_max": 1})
    found = server.get("/predict", user="u", item="i")
    assert (found["model_version"], 0 < found["rating"] < 1) == (None, True)


def test_one_rating_or_equal_ratings_give_a_model(server):
    for rows in [(0, 0)], [(user, item) for user in range(30) for item in range(user % 5, 12)]:
        server.post("/ratings", [{"user": user, "item": item, "rating": 4} for user, item in rows])
        server.train()
        assert 3.3 < server.get("/predict", user=0, item=0)["rating"] < 4.7


def test_bad_training_requests_are_named(server):
    assert "params.rnak" in server.refused(422, "POST", "/train", json={"params": {"rnak": 8}})
    assert "params.rank" in server.refused(422, "POST", "/train", json={"params": {"rank": 10**6}})
    assert "job 99999" in server.refused(404, "GET", "/jobs/99999")


def test_a_queued_job_can_be_cancelled_and_the_command_runs_the_rest(site):
    server = site.serve_inline(worker=False)
    world.fill(server)
    job = server.post("/train")
    assert server.call("DELETE", f"/jobs/{job['id']}")["status"] == "cancelled"
    printed = site.run_inline("train").stdout
    assert all(name in printed for name in ("RMSE", "cpmf", "baseline"))
    assert [job["status"] for job in server.get("/jobs")["jobs"]] == ["succeeded", "cancelled"]
    assert "succeeded" in server.refused(409, "DELETE", f"/jobs/{job['id'] + 1}")
    assert live(server) == 1


def test_hidden_items_and_scores_survive_a_swap_a_restart_and_a_rollback(site):
    server = site.serve("--no-worker", rating_min=0, rating_max=6)
    world.fill(server)
    with site.working():
        first = server.train(params={"rank": 5, "seed": 3})
        hidden, deleted = server.top("horror-fan-0", n=2)
        job = server.post("/train", {"activate": "always"})
        server.call("PATCH", f"/items/{hidden}", {"hidden": True})
        server.call("DELETE", f"/items/{deleted}", purge=True)
        server.finish(job)
    before = server.get("/recommend/horror-fan-0", n=100)
    assert not {hidden, deleted} & {entry["item"] for entry in before["items"]}
    assert server.process.stop() == 0

    assert "0 to 6" in site.run("serve", check=False, rating_max=10).stderr
    server = site.serve_inline(worker=False)
    assert server.get("/recommend/horror-fan-0", n=100) == before
    server.post(f"/models/{first}/activate")
    assert not {hidden, deleted} & set(server.top("horror-fan-0", n=100))


def test_an_automatic_retrain_reuses_the_search_until_much_has_changed_or_something_is_deleted(trained, trained_site):
    def retrain():
        with closing(trained_site.database()) as db:
            job = db.write(jobs.submit, TrainRequest(), automatic=True)
        return trained.get(f"/models/{trained.finish({'id': job.id})['model_version']}")

    first, fans = trained.get("/models/1"), [f"horror-fan-{number}" for number in range(0, 120, 3)]
    before = trained.get("/predict", user=fans[0], item="drama-29")["rating"]
    trained.post("/ratings", [{"user": user, "item": "sleeper", "rating": 5} for user in fans])
    quick = [retrain() for _ in range(2)][-1]
    assert (quick["active"], quick["searched_in"], quick["metrics"]) == (True, 1, first["metrics"])
    assert trained.get("/predict", user=fans[0], item="drama-29")["rating"] == pytest.approx(before, abs=0.3)
    assert "sleeper" in trained.top("horror-fan-150")
    assert trained.get(f"/models/{trained.train()}")["searched_in"] is None

    trained.post("/events", {"user": fans[0], "item": "sleeper", "type": "view"})
    assert retrain()["searched_in"] is None  # a new type of action
    trained.post("/ratings", [row | {"user": f"new {row['user']}"} for row in world.ratings(viewers=30)])
    full = retrain()
    assert (full["searched_in"], retrain()["searched_in"]) == (None, full["version"])
    trained.call("DELETE", f"/users/{fans[1]}")
    assert retrain()["searched_in"] is None
