"""Training on a real Dask cluster, against the same training on one machine."""

import random
import signal
from contextlib import closing

import numpy as np
import pytest

from penchant.errors import ClusterFault
from penchant.training import cluster as training
from tests.models.films import matrices
from tests.operations.tools import halted_worker
from tests.support import world
from tests.support.dask import DaskCluster, fetch
from tests.support.inline import InlineSite
from tests.support.server import wait_for

ENDLESS = {"algorithm": "fm", "params": {"sweeps": 10_000}}
SHORT = {"algorithm": "fm", "params": {"sweeps": 8}}
FINAL_FIT = "penchant_models.training.search.train"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    made = DaskCluster(tmp_path_factory.mktemp("dask"))
    yield made
    made.close()


@pytest.fixture
def dask(running):
    running.grow_to(3)
    return running


@pytest.fixture
def site(cluster, tmp_path):
    made = InlineSite(tmp_path, database_url=cluster.new_database())
    yield made
    made.close()


def fill_with_everything(server):
    """Times with ties, contexts that only some workers meet, repeats in other contexts, features, events and guests."""
    draw, rows = random.Random(0), world.ratings()
    for at, row in enumerate(rows):
        row["timestamp"] = 1_600_000_000 + draw.randrange(12)
        if draw.random() < 0.5:
            row["context"] = {"with": draw.choice(("friends", "family")), "season": str(at // 1500)}
    again = [row | {"context": {"with": "nobody"}, "rating": 3} for row in rows[::7]]
    users = sorted({row["user"] for row in rows})
    server.post(
        "/users", [{"user": user, "features": {"age": 20 + len(user) + at % 9}} for at, user in enumerate(users)]
    )
    server.post("/items", world.items())
    server.post("/ratings", rows + again)
    views = [{"user": row["user"], "item": row["item"], "timestamp": row["timestamp"] - 1} for row in rows[::5]]
    server.post("/events", [row | {"type": "view"} for row in views])
    server.post("/events", [row | {"type": "cart", "user": f"guest-{at % 700}"} for at, row in enumerate(views * 5)])


def trained_here(site, server, request):
    with site.working():
        return site.load(server.train(activate="always", **request))


def assert_same_fm(one, other):
    assert one.items.ids == other.items.ids
    for name in ("vectors", "implicit"):
        np.testing.assert_allclose(getattr(one.models["fm"], name), getattr(other.models["fm"], name), atol=2e-3)


def test_three_workers_give_the_models_of_one_machine(site, dask):
    server = site.serve_inline(worker=False)
    fill_with_everything(server)
    request = {"params": {"epochs": 40}}
    local, worker = trained_here(site, server, request), site.spawn("worker", dask_address=dask.address)
    spread = site.load(server.train(activate="always", **request))
    assert worker.stop() == 0
    assert "Traceback" not in worker.log

    assert_same_fm(local, spread)
    assert len(spread.models["fm"].context_side.table)
    assert len(spread.models["fm"].user_side.table)
    np.testing.assert_allclose(*(matrices(one.ranker)[1:] for one in (local, spread)), atol=0.02)
    np.testing.assert_allclose(local.ranker.trends.logs, spread.ranker.trends.logs)
    np.testing.assert_allclose(local.ranker.traits, spread.ranker.traits, atol=1e-5)
    for one, other in zip(
        *(sorted(v.report.leaderboard, key=lambda e: e.algorithm) for v in (local, spread)), strict=True
    ):
        slack = 0.02 if "pmf" in one.algorithm else 0.002  # SGD meets the ratings in another order
        assert other.metrics.rmse == pytest.approx(one.metrics.rmse, abs=slack)
        assert other.metrics.ndcg == pytest.approx(one.metrics.ndcg, abs=0.02)
    assert set(world.genres(server.top("horror-fan-0"))[:5]) == {"horror"}
    wait_for(lambda: dask.actors() == 0)


def test_there_may_be_more_workers_than_users_or_items(site, dask):
    server = site.serve_inline(dask_address=dask.address)
    server.rate("one", "only", 4)
    server.train()
    server.post("/ratings", [{"user": f"user-{n}", "item": "only", "rating": 1 + n % 5} for n in range(9)])
    server.train(activate="always")
    assert server.top("stranger") == ["only"]


def test_every_worker_reads_the_same_moment(site, dask):
    server = site.serve_inline(worker=False)
    world.fill(server)
    before = trained_here(site, server, SHORT)
    job = server.post("/train", SHORT)
    with halted_worker(site, "penchant.training.snapshot.share_snapshot", dask_address=dask.address) as worker:
        server.post("/ratings", [row | {"rating": 6 - row["rating"]} for row in world.ratings(seed=1)])
        server.call("DELETE", "/users/horror-fan-0")
        print(file=worker.stdin, flush=True)
        assert_same_fm(before, site.load(server.finish(job)["model_version"]))


@pytest.mark.drill
def test_losing_a_worker_gives_a_clean_retry_and_the_same_model(site, dask):
    server = site.serve_inline(worker=False)
    world.fill(server)
    local = trained_here(site, server, SHORT)
    job = server.post("/train", SHORT)
    with halted_worker(site, FINAL_FIT, dask_address=dask.address) as worker:
        dask.workers[1].kill()
        print(file=worker.stdin, flush=True)
        job = server.finish(job)
    assert (job["status"], job["attempts"]) == ("succeeded", 2)
    assert_same_fm(local, site.load(job["model_version"]))


@pytest.mark.drill
def test_losing_the_scheduler_gives_a_retry_too(site, tmp_path):
    with closing(DaskCluster(tmp_path / "dask")) as dask:
        dask.grow_to(2)
        server = site.serve(dask_address=dask.address)
        world.fill(server)
        path = f"/jobs/{server.post('/train', ENDLESS)['id']}"
        wait_for(lambda: server.get(path)["stage"] == "validating fm")
    wait_for(lambda: server.get(path)["attempts"] == 2)
    assert "was lost" in server.process.log


@pytest.mark.drill
def test_a_job_shows_progress_and_can_be_cancelled_even_while_a_worker_hangs(site, dask):
    server = site.serve(dask_address=dask.address)
    world.fill(server)
    path = f"/jobs/{server.post('/train', ENDLESS)['id']}"
    wait_for(lambda: server.get(path)["stage"] == "validating fm" and server.get(path)["progress"] > 0.05)
    dask.workers[0].signal(signal.SIGSTOP)
    try:
        assert server.call("DELETE", path)["status"] == "cancelled"
        wait_for(lambda: "was cancelled" in server.process.log)
    finally:
        dask.workers[0].signal(signal.SIGCONT)
    wait_for(lambda: dask.actors() == 0)
    assert server.train(algorithm="pmf") == 1


@pytest.mark.drill
def test_a_stopped_run_hands_its_job_back_without_waiting_for_the_workers(site, dask):
    server, worker = site.serve_inline(worker=False), site.spawn("worker", dask_address=dask.address)
    world.fill(server)
    path = f"/jobs/{server.post('/train', ENDLESS)['id']}"
    wait_for(lambda: server.get(path)["stage"] == "validating fm")
    dask.workers[0].signal(signal.SIGSTOP)
    try:
        assert worker.stop() == 0
    finally:
        dask.workers[0].signal(signal.SIGCONT)
    assert server.get(path)["status"] == "queued"
    assert "Traceback" not in worker.log


@pytest.mark.drill
def test_a_call_that_comes_after_its_run_has_ended_is_refused_quietly(dask, caplog):
    with training.executors(dask.address, lambda: None) as executors:
        pass
    with pytest.raises(ClusterFault):
        executors[0].compute(len)
    assert not [record for record in caplog.records if record.exc_info]


@pytest.mark.drill
def test_a_worker_that_is_cut_off_or_paused_does_not_hang_a_run(dask, monkeypatch):
    def cut_off(dask_worker):
        dask_worker.rpc.connect = refuse

    async def refuse(*_):
        raise ConnectionRefusedError

    def pause(dask_worker, share):
        dask_worker.memory_manager.memory_pause_fraction = share

    monkeypatch.setattr(training, "RESTART_SECONDS", 0)
    monkeypatch.setattr(training, "WAIT_SECONDS", 5)
    first = sorted(dask.client.nthreads())[:1]
    with training.executors(dask.address, lambda: None) as executors:
        dask.client.run(cut_off, workers=first)
        try:
            with pytest.raises(ClusterFault, match="out of reach"):
                executors[0].compute(fetch, executors[1])
        finally:
            dask.client.run(lambda dask_worker: delattr(dask_worker.rpc, "connect"), workers=first)

    dask.client.run(pause, share=1e-9, workers=first)
    try:
        wait_for(lambda: dask.client.scheduler_info()["workers"][first[0]]["status"] == "paused")
        with pytest.raises(ClusterFault, match="takes no tasks"), training.executors(dask.address, lambda: None):
            pass
    finally:
        dask.client.run(pause, share=0.8, workers=first)


def test_dask_needs_postgresql(sqlite_site):
    done = sqlite_site.run("worker", check=False, dask_address="tcp://127.0.0.1:8786")
    assert done.returncode
    assert "PENCHANT_DASK_ADDRESS" in done.stderr
    assert "PostgreSQL" in done.stderr
