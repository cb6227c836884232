"""docker-compose.yml's own commands and environment, as plain processes. Only addresses and folders are replaced."""

import json
import os
import re
import stat
import subprocess
import sys
import time

import psycopg
import pytest
import yaml
from psycopg import sql

from tests.operations.tools import ROOT, bearer, make_secrets
from tests.support import world
from tests.support.server import Server, free_port, wait_for

DOCKERFILE = (ROOT / "Dockerfile").read_text()
COMPOSE = (ROOT / "docker-compose.yml").read_text()


def services(variables):
    def filled(reference):
        name, sign, default = reference.groups()
        return variables[name] if sign == "?" else variables.get(name, default)

    return yaml.safe_load(re.sub(r"\$\{(\w+):([-?])([^}]*)\}", filled, COMPOSE))["services"]


def set_up_as_the_image_does(cluster, environment):
    user, password, name = (environment[f"POSTGRES_{part}"] for part in ("USER", "PASSWORD", "DB"))
    with psycopg.connect(cluster.url("postgres"), autocommit=True) as conn:
        conn.execute(sql.SQL("ALTER ROLE {} PASSWORD {}").format(sql.Identifier(user), password))
        conn.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        (cluster.folder / "data" / "pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
        conn.execute("SELECT pg_reload_conf()")


def test_secrets_are_random_private_and_made_once(tmp_path):
    (tmp_path / ".env").write_text("PENCHANT_RATING_MAX=10")
    first = make_secrets(tmp_path)
    assert first["PENCHANT_RATING_MAX"] == "10"
    assert len({first[name] for name in ("POSTGRES_PASSWORD", "PENCHANT_ADMIN_KEY") if len(first[name]) == 64}) == 2
    assert stat.S_IMODE((tmp_path / ".env").stat().st_mode) == 0o600
    assert make_secrets(tmp_path) == first


@pytest.mark.parametrize("secret", ["POSTGRES_PASSWORD", "PENCHANT_ADMIN_KEY"])
def test_no_secret_has_a_default(secret):
    assert set(re.findall(rf"\$\{{{secret}(..)", COMPOSE)) == {":?"}


def test_the_images_build_steps_run():
    steps = re.findall(r'(?:RUN|&&) python -c "(.+)"', DOCKERFILE)
    assert steps
    for step in steps:
        exec(step)


def test_the_services_start_in_order_train_and_serve(own_cluster, sqlite_site):
    site, port = sqlite_site, str(free_port())
    secrets = make_secrets(site.folder)
    db, migrate, api, worker = map(services(secrets).get, ("db", "migrate", "api", "worker"))
    here = {"0.0.0.0": "127.0.0.1", "8000": port, "/data": str(site.folder / "volume")}
    here["/tmp/heartbeat"] = "heartbeat"
    worker_check = worker["healthcheck"]["test"][1].replace("/tmp/", "")

    def worker_is_healthy():
        return subprocess.run(worker_check, shell=True, cwd=site.folder, capture_output=True).returncode == 0

    def start(service):
        assert service["volumes"] == [f"artifacts:{service['environment']['PENCHANT_DATA_DIR']}"]
        settings = dict.fromkeys(site.settings) | {
            name.removeprefix("PENCHANT_").lower(): here.get(value, value).replace(
                "@db:5432/", f"@127.0.0.1:{own_cluster.port}/"
            )
            for name, value in service["environment"].items()
        }
        return site.spawn(*(here.get(word, word) for word in service["command"]), **settings)

    set_up_as_the_image_does(own_cluster, db["environment"])
    _, program, *arguments = db["healthcheck"]["test"]
    subprocess.run([own_cluster.programs / program, *arguments, "-p", str(own_cluster.port)], check=True)
    assert migrate["depends_on"] == {"db": {"condition": "service_healthy"}}
    migration = start(migrate)
    assert migration.popen.wait() == 0, migration.log

    assert not worker_is_healthy()
    assert api["depends_on"] == {"migrate": {"condition": "service_completed_successfully"}}
    assert api["ports"] == ["127.0.0.1:8000:8000"]
    server, training = Server(start(api), f"http://127.0.0.1:{port}", secrets["PENCHANT_ADMIN_KEY"]), start(worker)
    wait_for(server.is_ready)
    _, *health_check = json.loads(re.search(r"HEALTHCHECK.*\n\s*CMD (.*)", DOCKERFILE)[1].replace("8000", port))
    subprocess.run([sys.executable, *health_check], check=True)

    wait_for(worker_is_healthy)
    server.refused(401, "GET", "/stats", headers=bearer("a-guess"))
    world.fill(server)
    wait_for(lambda: server.get("/recommend/horror-fan-0")["model_version"])
    assert server.get("/recommend/horror-fan-0")["items"][0]["source"] == "personal"
    assert [path.name for path in (site.folder / "volume").iterdir()] == ["artifacts"]
    assert (server.process.stop(), training.stop()) == (0, 0)
    os.utime(site.folder / "heartbeat", (0, time.time() - 120))
    assert not worker_is_healthy()
    assert not any(secret in process.log for secret in secrets.values() for process in (server.process, training))
