"""The commands and environment of docker-compose.scale.yml, as plain processes. Only addresses are replaced."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from penchant.runtime import webserver
from tests.operations.tools import ROOT, make_secrets
from tests.support import seaweed, world
from tests.support.server import Server, free_port, start, wait_for

FILES = "docker-compose.yml", "docker-compose.scale.yml"


@pytest.fixture
def project(tmp_path):
    """The two files, merged by Compose itself."""
    if missing := [name for name in ("docker-compose", "caddy", "weed") if not shutil.which(name)]:
        pytest.skip(f"not installed: {', '.join(missing)}")
    make_secrets(tmp_path)
    files = [f"--file={shutil.copy(ROOT / name, tmp_path)}" for name in FILES]
    return json.loads(subprocess.check_output(["docker-compose", *files, "config", "--format=json"], cwd=tmp_path))


def test_the_proxy_gives_up_an_idle_connection_before_the_server_does():
    assert webserver.IDLE_SECONDS > 120  # Caddy's default for `keepalive`


def test_only_the_proxy_publishes_a_port_and_dask_is_out_of_its_reach(project):
    services = project["services"]
    assert [name for name, service in services.items() if service.get("ports")] == ["proxy"]
    training = {name for name, service in services.items() if "training" in service["networks"]}
    assert training == {"db", "worker", "dask-scheduler", "dask-worker"}
    for name in ("dask-scheduler", "dask-worker"):
        assert (list(services[name]["networks"]), services[name].get("environment")) == (["training"], None)


def test_every_service_gives_up_wait_something_to_wait_for(project):
    """Compose 2 fails on a disabled check. For a service that others need completed, it waits for that instead."""
    services = project["services"]
    needs = (service.get("depends_on", {}).items() for service in services.values())
    one_off = {name for need in needs for name, how in need if how["condition"] == "service_completed_successfully"}
    assert one_off == {"migrate"}
    for name, service in services.items():
        check = service.get("healthcheck", {})
        assert not check.get("disable"), name
        assert name in ("migrate", "api") or check["test"][0] in ("CMD", "CMD-SHELL"), name  # `api` has the image's


def test_replicas_behind_the_proxy_serve_what_dask_trained(project, cluster, tmp_path):
    services, (front, scheduler, helper, *replicas) = project["services"], [str(free_port()) for _ in range(5)]
    with ExitStack() as running:

        def run(*command, **environment):
            running.callback((process := start(command, tmp_path, os.environ | environment)).kill)
            return process

        def here(words):
            local = (re.sub("0.0.0.0|dask-scheduler", "127.0.0.1", word) for word in words)
            return [word.replace("8786", scheduler).replace("8788", helper) for word in local]

        def is_healthy(name):
            _, _, *check = here(services[name]["healthcheck"]["test"])
            check = [word.replace("socket.gethostname()", "'127.0.0.1'") for word in check]
            return subprocess.run([sys.executable, *check], capture_output=True).returncode == 0

        (tmp_path / "s3").mkdir()
        s3 = seaweed.S3Server(tmp_path / "s3", here(services["s3"]["command"]), services["s3"]["environment"])
        running.callback(s3.process.kill)
        master = f"{s3.ports['master.port']}.{s3.ports['master.port.grpc']}"
        s3.new_bucket("ready")
        subprocess.run(services["s3"]["healthcheck"]["test"][1].replace("9333", master), shell=True, check=True)

        assert not is_healthy("dask-worker")
        run(sys.executable, "-m", "dask", *here(services["dask-scheduler"]["command"]))
        run(sys.executable, "-m", "dask", *here(services["dask-worker"]["command"]), "--host", "127.0.0.1")

        addresses = {"PENCHANT_DATABASE_URL": cluster.new_database(), "AWS_ENDPOINT_URL": s3.url}
        addresses |= {"AWS_EC2_METADATA_DISABLED": "true", "PENCHANT_TRAIN_EFFORT": "quick"}

        def penchant(name, port=""):
            given = services[name]["environment"]
            own = dict(zip(given, here(given.values()), strict=True)) | addresses
            command = [port if word == "8000" else word for word in here(services[name]["command"])]
            command = [word.replace("/tmp/", "") for word in command]
            return run(sys.executable, "-m", "penchant", *command, **own | {"PENCHANT_DATA_DIR": f"{name}{port}"})

        assert penchant("migrate").popen.wait() == 0
        apis = [Server(penchant("api", port), f"http://127.0.0.1:{port}") for port in replicas]
        wait_for(lambda: all(api.is_ready() for api in apis))
        penchant("worker")
        wait_for(lambda: is_healthy("dask-scheduler") and is_healthy("dask-worker"))

        caddyfile, rules = tmp_path / "Caddyfile", project["configs"]["proxy"]["content"]
        caddyfile.write_text(rules)
        subprocess.run(["caddy", "adapt", "--config", caddyfile], check=True, capture_output=True)
        rules = re.sub(r"dynamic a api 8000 \{.*?\}", "to " + " ".join(api.url for api in apis), rules, flags=re.S)
        caddyfile.write_text(rules.replace(":8000 {", f":{front} {{\nbind 127.0.0.1"))
        proxy = run("caddy", "run", "--config", caddyfile, XDG_DATA_HOME=str(tmp_path))
        server = Server(proxy, f"http://127.0.0.1:{front}", services["api"]["environment"]["PENCHANT_ADMIN_KEY"])
        wait_for(server.is_ready)

        world.fill(server)
        version = wait_for(lambda: server.get("/recommend/horror-fan-0")["model_version"])
        apis[0].process.kill()
        assert [server.get("/recommend/horror-fan-0")["model_version"] for _ in range(4)] == [version] * 4
