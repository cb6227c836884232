import resource

import psutil
import pytest

from tests.operations.tools import KEY, Load, bearer, children, entries, scrape
from tests.support import postgres, world

pytestmark = pytest.mark.drill


def assert_unavailable(answer):
    assert (answer.status_code, answer.headers.get("retry-after")) == (503, "2"), answer.text


def limit_files(process, size):
    """Writing past the size fails, as it does on a full disk. It needs no privilege, which mounting one would."""
    process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_database_restart_gives_503_then_recovery_and_loses_nothing(own_cluster, sqlite_site):
    server = sqlite_site.serve(database_url=own_cluster.new_database(), admin_key=KEY)
    world.fill(server)
    server.train(algorithm="pmf")
    [worker], acknowledged = children(server, "--supervised"), set()

    def step(http, number):
        if number % 2:
            return http.get("/recommend/horror-fan-0").status_code
        answer = http.post("/ratings", json={"user": f"guest-{number}", "item": "new", "rating": 4})
        if answer.is_success:
            acknowledged.add(f"guest-{number}")
        return answer.status_code

    with Load(server, step, pause=0.005) as load:
        for mode in "fast", "immediate":
            load.wait(200, 30)
            own_cluster.stop(mode)
            load.wait(503, 10)
            for path in "/readyz", "/stats", "/recommend/u", "/":
                for key in KEY, "a-guess":
                    answer = server.http.get(path, headers=bearer(key))
                    assert_unavailable(answer)
                    assert str(own_cluster.port) not in answer.text
            assert server.get("/healthz") == {"status": "ok"}
            assert scrape(server.http)("database_up") == 0
            own_cluster.start()
        load.wait(200, 30)
    assert set(load.outcomes) == {200, 503}
    assert acknowledged <= {row["user"] for row in server.get("/ratings", item="new", limit=10_000)["ratings"]}
    assert server.train(algorithm="pmf") == 2
    assert children(server, "--supervised") == [worker]
    assert any(str(own_cluster.port) in entry.get("cause", "") for entry in entries(server.process))
    assert not any(word in server.process.log for word in (postgres.PASSWORD, KEY, "Traceback"))


def test_a_full_disk_refuses_writes_whole_while_reads_go_on_then_recovers(sqlite_site):
    server = sqlite_site.serve("--no-worker")
    world.fill(server)
    before, api = server.get("/stats"), psutil.Process(server.process.popen.pid)
    limit_files(api, (sqlite_site.settings["data_dir"] / "penchant.db-wal").stat().st_size + 10_000)
    rows = [{"user": f"guest-{n}", "item": "horror-1", "rating": 4} for n in range(5000)]
    for _ in range(2):
        assert_unavailable(server.http.post("/ratings", json=rows))
        assert server.get("/stats") == before
        assert len(server.top("horror-fan-0")) == 10
    limit_files(api, resource.RLIM_INFINITY)
    assert server.post("/ratings", rows)["created"] == 5000


def test_a_full_artifact_disk_fails_the_job_and_the_live_version_serves_on(cluster, sqlite_site):
    server = sqlite_site.serve(database_url=cluster.new_database())
    world.fill(server)
    first, [worker] = server.train(algorithm="pmf"), children(server, "--supervised")
    limit_files(worker, 2000)
    job = server.finish(server.post("/train", {"algorithm": "pmf"}))
    assert (job["status"], "could not be saved" in job["error"]) == ("failed", True), job
    assert server.get("/recommend/horror-fan-0")["model_version"] == first
    assert len(list(sqlite_site.settings["data_dir"].glob("artifacts/*"))) == 1
    limit_files(worker, resource.RLIM_INFINITY)
    assert server.train(algorithm="pmf") == first + 1
