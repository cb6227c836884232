import itertools
import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import select, update

from penchant.store import jobs, tables
from tests.operations.tools import children, halted_worker
from tests.support import world
from tests.support.server import wait_for

QUICK = {"algorithm": "pmf", "activate": "always"}
JUDGING = "penchant_models.training.gate.judge"
SAVING = "os.fsync"
SAVED = "penchant.artifacts.folder._sync"
COMMITTING = "penchant.store.versions.prune"


@pytest.fixture
def idle(site):
    """A server with ratings and no worker."""
    server = site.serve_inline(worker=False)
    world.fill(server)
    return server


def artifacts(site):
    return list(site.settings["data_dir"].glob("artifacts/*"))


def end_leases(site):
    """As if their time had passed."""
    with closing(site.database()) as db:
        db.write(lambda conn: conn.execute(update(tables.jobs).values(lease_until=0)))


@pytest.mark.drill
def test_a_job_whose_worker_is_killed_at_any_stage_is_tried_three_times_and_nothing_partial_is_served(site, idle):
    job = idle.post("/train", QUICK)
    for attempt, step in enumerate([JUDGING, SAVING, COMMITTING], 1):
        with halted_worker(site, step):
            assert idle.get(f"/jobs/{job['id']}")["attempts"] == attempt
        end_leases(site)
        assert idle.get("/models")["models"] == []
        assert idle.get("/recommend/horror-fan-0")["model_version"] is None
    assert len(artifacts(site)) == 2
    for stray in artifacts(site):
        os.utime(stray, (0, 0))

    site.spawn("worker")
    job = idle.finish(job)
    assert (job["status"], job["attempts"], "stopped answering" in job["error"]) == ("failed", 3, True)
    assert idle.train(**QUICK) == idle.get("/recommend/horror-fan-0")["model_version"]
    assert len(artifacts(site)) == 1


@pytest.mark.drill
def test_a_paused_worker_that_lost_its_lease_cannot_publish_and_two_never_share_a_job(site, idle):
    job, db = idle.post("/train", QUICK), site.database()
    with halted_worker(site, SAVED) as paused:
        first = db.peek(lambda conn: conn.scalar(select(tables.jobs.c.lease_until)))
        wait_for(lambda: db.peek(lambda conn: conn.scalar(select(tables.jobs.c.lease_until))) > first)  # it is renewed
        with db.sole_writer():  # on SQLite, a process that is stopped in mid-write holds up every other writer
            paused.send_signal(signal.SIGSTOP)
            os.waitpid(paused.pid, os.WUNTRACED)
        end_leases(site)
        site.spawn("worker")
        job = idle.finish(job)
        assert (job["status"], job["attempts"]) == ("succeeded", 2)
        paused.send_signal(signal.SIGCONT)
        print(file=paused.stdin, flush=True)
        assert any("taken over" in line for line in paused.stderr)
        assert [version["version"] for version in idle.get("/models")["models"]] == [job["model_version"]]
        assert len(artifacts(site)) == 1

        ended = [idle.finish(job) for job in [idle.post("/train", QUICK) for _ in range(6)]]
    assert {(job["status"], job["attempts"]) for job in ended} == {("succeeded", 1)}
    assert all(one["finished_at"][:-1] <= following["started_at"][:-1] for one, following in itertools.pairwise(ended))
    db.close()


@pytest.mark.drill
def test_a_killed_worker_is_replaced_and_a_stopped_one_hands_its_job_back(sqlite_site):
    server = sqlite_site.serve(lease_seconds=2)
    world.fill(server)
    endless = {"algorithm": "fm", "params": {"sweeps": 10_000, "rank": 256}}
    number, db = server.post("/train", endless)["id"], sqlite_site.database()
    path = f"/jobs/{number}"

    def is_at(status, attempts):
        job = db.peek(jobs.get, number)
        return (job.status, job.attempts) == (status, attempts)

    wait_for(lambda: is_at("running", 1))
    children(server, "--supervised")[0].kill()
    wait_for(lambda: is_at("running", 2) and server.get(path)["progress"])
    server.process.popen.send_signal(signal.SIGSTOP)  # so that no new worker takes the job before it has been seen
    children(server, "--supervised")[0].terminate()
    wait_for(lambda: is_at("queued", 1))
    server.process.popen.send_signal(signal.SIGCONT)
    wait_for(lambda: is_at("running", 2))
    server.call("DELETE", path)
    assert server.train(**QUICK) == 1
    db.close()


def test_sigterm_stops_a_process_even_if_it_lands_in_a_finaliser():
    program = """
import signal, time, weakref
from penchant.runtime.supervisor import exit_on_sigterm
exit_on_sigterm()
weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)
time.sleep(30)
raise SystemExit("still running")
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
