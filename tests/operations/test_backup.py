"""Runs the manual's own steps."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.operations.tools import ROOT, Load
from tests.support import postgres, world
from tests.support.server import wait_for


def follow_the_manual(step, site, folder):
    database = "PostgreSQL" if site.settings["database_url"] else "SQLite"
    manual = (ROOT / "docs" / "operations.md").read_text()
    script = re.search(rf"^{step} {database}.*\n\n```sh\n([^`]*)", manual, re.MULTILINE)[1]
    programs = filter(None, [Path(sys.executable).parent, postgres.find_programs(), os.environ["PATH"]])
    environment = site.environment() | {"PATH": os.pathsep.join(map(str, programs))}
    subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, check=True)


def test_a_backup_under_load_restores_the_same_answers_and_retrains_if_its_artifacts_are_lost(
    trained, trained_site, new_site, tmp_path, request
):
    site, server = trained_site, trained
    version, before = server.get("/stats")["model_version"], server.get("/recommend/horror-fan-0")

    def write(http, number):
        rows = [{"user": number, "item": f"drama-{n}", "rating": 3} for n in range(10)]
        return http.post("/ratings", json=rows).status_code

    with Load(server, write, connections=2, pause=0.005) as load:
        load.wait(200, 10)
        follow_the_manual("Back up", site, tmp_path)
    assert set(load.outcomes) == {200}
    site.close()

    restored = new_site()
    request.addfinalizer(restored.close)
    follow_the_manual("Restore", restored, tmp_path)
    server = restored.serve_inline(worker=False)
    assert server.get("/recommend/horror-fan-0") == before
    guests = [user for user in server.get("/users", limit=10_000)["users"] if user["user"].isdigit()]
    assert (len(guests) >= 10, {user["ratings"] for user in guests}) == (True, {10})
    assert server.get("/stats")["ratings"] == len(world.ratings()) + 10 * len(guests)
    assert server.rate("newcomer", "a-new-item", 5)["created"] == 1
    # So that no change of data is due a retrain:
    restored.run_inline("train", "--algorithm", "pmf", "--activate", "always")
    restored.close()

    shutil.rmtree(restored.settings["data_dir"] / "artifacts")
    server = restored.serve(auto_train=True)
    assert len(server.top("horror-fan-0")) == 10
    assert wait_for(lambda: server.get("/recommend/horror-fan-0")["model_version"]) == version + 2


@pytest.mark.drill
def test_a_backup_copied_over_a_running_service_does_not_stop_it(trained_site, tmp_path):
    site, folder = trained_site, trained_site.settings["data_dir"]
    server = site.serve("--no-worker", "--workers", 2)
    before = server.get("/recommend/horror-fan-0")
    follow_the_manual("Back up", site, tmp_path)
    server.post("/ratings", [{"user": f"late-{n}", "item": "drama-1", "rating": 3} for n in range(5000)])

    def read(http, number):
        return http.get(f"/recommend/horror-fan-{3 * (number % 80)}", params={"n": 1 + number % 97}).status_code

    with Load(server, read) as load:
        for _ in range(20):
            load.wait(200, 10)
            subprocess.run(["cp", "-R", f"{tmp_path}/backup/.", folder], check=True)
        load.wait(200, 50)
    assert set(load.outcomes) == {200}
    assert server.get("/recommend/horror-fan-0") == before
    assert server.rate("newcomer", "drama-1", 5)["created"] == 1
    server.process.stop()
    server = site.serve_inline(worker=False)
    late = 5000 if site.settings["database_url"] else 0  # SQLite's database was in the backup, and has been restored
    assert (
        len(world.ratings()) + late + 1
        == server.get("/stats")["ratings"]
        == len(server.get("/ratings", limit=10_000)["ratings"])
    )
