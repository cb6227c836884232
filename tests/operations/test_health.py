"""The service says when it is unwell, and otherwise stays quiet."""

import random
import time

import pytest

from penchant import health
from penchant.schemas.training import Version
from penchant_models.report import Decision, Recent
from tests.support import world
from tests.support.server import wait_for

on_sqlite = pytest.mark.parametrize("new_site", ["sqlite"], indirect=True)


def reasons(server):
    """But for the worker's, since a worker inside the test has no heartbeat."""
    return " ".join(reason for reason in server.get("/stats")["health"]["reasons"] if "worker" not in reason)


def version(accepted=True, **recent):
    usual = {
        "actions": 1000,
        "rare_share": 0.05,
        "mean_rating": 0.6,
        "types": {"rating": 0.5, "view": 0.4, "cart": 0.1},
    }
    return Version.model_construct(
        recent=Recent(**usual | recent), decision=Decision(accepted=accepted, reason="worse")
    )


def test_it_notices_when_no_worker_runs(site):
    site.settings["lease_seconds"] = 2
    server = site.serve("--no-worker")
    assert server.get("/stats")["health"] == {
        "status": "warning",
        "reasons": ["No worker is running, so nothing is retrained."],
    }
    assert 'penchant_health_warning{check="worker"} 1' in server.http.get("/metrics").text
    assert site.run_inline("stats", check=False).returncode == 1
    worker = site.spawn("worker")
    wait_for(lambda: server.get("/stats")["health"] == {"status": "ok", "reasons": []})
    assert "penchant_healthy 1" in server.http.get("/metrics").text
    worker.kill()
    wait_for(lambda: server.get("/stats")["health"]["status"] == "warning")


@on_sqlite
def test_wrong_item_ids_raise_a_warning_by_the_next_retrain(server):
    draw, began = random.Random(0), time.time() - 1e6
    rows = world.ratings(viewers=500)
    draw.shuffle(rows)
    for part in range(2):
        server.post("/ratings", [row | {"timestamp": began + at} for at, row in enumerate(rows[: 7000 + 2000 * part])])
        server.train(effort="quick")
        assert reasons(server) == ""
    server.post(
        "/ratings",
        [row | {"item": draw.randrange(5000), "timestamp": began + 1e4 + at} for at, row in enumerate(rows[:2000])],
    )
    server.train(effort="quick")
    assert "fallen sharply" in reasons(server)
    assert "items that almost nobody else has" in reasons(server)


@on_sqlite
def test_a_model_of_random_numbers_is_no_better_than_the_baselines(server):
    draw = random.Random(0)
    server.post(
        "/ratings", [{"user": n % 400, "item": draw.randrange(300), "rating": draw.randint(1, 5)} for n in range(8000)]
    )
    server.train(effort="quick")
    assert "no better than the baselines" in reasons(server)


def test_the_gate_must_refuse_three_running():
    assert health.gate([version(False), version(False), version(), version(False)]) is None
    assert "refused the last 3" in health.gate([version(False)] * 3)


def test_a_pause_is_a_fault_only_if_it_is_far_longer_than_the_nights():
    def totals(silence):
        active = [hour % 24 < 14 and hour < 7 * 24 - 10 for hour in range(7 * 24 - 10 + silence + 1)]
        return {hour: sum(active[: hour + 1]) for hour in range(len(active))}

    assert [health.arrivals(totals(12)), health.arrivals({0: 0, 1: 10**6, 500: 10**6})] == [None, None]
    assert "for 20 hours. The longest pause before was 10" in health.arrivals(totals(20))


def test_a_change_in_the_mean_rating_or_a_vanished_type_is_noticed():
    usual = [version(), version(mean_rating=0.65)]
    assert health.character([version(mean_rating=0.7, rare_share=0.2), *usual]) is None
    assert "mean rating" in health.character([version(mean_rating=0.1), *usual])
    assert "'cart'" in health.character([version(types={"rating": 0.5, "view": 0.5}), *usual])
