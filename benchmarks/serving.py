"""Requests per second over HTTP, with the server on one core and wrk on another."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import httpx
from scipy.sparse import save_npz

from benchmarks import peers
from benchmarks.data import matrix, store
from benchmarks.report import duration, row, table
from penchant_models.data import Dataset, IdMap
from tests.support.server import Site, free_port, wait_for

KEY = "benchmark-key-for-loopback-only"
SECONDS, ROUNDS, CONNECTIONS = 3, 3, 32
SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]


class Load(NamedTuple):
    rate: float
    slowest_percent: float

    def __str__(self) -> str:
        return f"{self.rate:,.0f}/s, p99 {duration(self.slowest_percent)}"


def load(url: str, *arguments: object, rounds: int = ROUNDS) -> Load:
    """The median of a few rounds, which leaves out a cold first one."""
    wrk = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "--timeout=10s", "-H", f"Authorization: Bearer {KEY}"]
    command = [*wrk, "-s", str(Path(__file__).with_name("load.lua")), url, "--", *map(str, arguments)]
    loads = []
    for _ in range(rounds):
        with on_core(LOAD_CORE):
            rate, slowest, failed = subprocess.check_output(command, text=True).split()[-3:]
        if int(failed):
            raise SystemExit(f"{failed} requests to {url}{arguments[0]} failed")
        loads.append(Load(float(rate), float(slowest)))
    return sorted(loads)[rounds // 2]


def run(data: Dataset, site: Site, name: str) -> None:
    data = replace(data, items=IdMap(map(str, range(len(data.items)))))
    site.run("migrate")
    store(data, site.database())
    site.run("train", train_effort="normal")
    users = data.ratings.n_users
    posting = users, len(data.items), *data.scale

    def penchant(*arguments: object, **settings: object) -> Load:
        with on_core(SERVER_CORE):
            server = site.serve("--no-worker", admin_key=KEY, **settings)
        measured = load(server.url, *arguments)
        server.process.stop()
        return measured

    def compare(work: str, ours: Load, peer: str, theirs: Load) -> None:
        row(work, ours, peer, theirs, f"{ours.rate / theirs.rate:.2f}×")

    table(f"Serving on {name}", "work", "Penchant", "peer", "", "ratio")
    with _peer(data, site) as url:
        ours, with_sql = penchant("/recommend", users), max(load(url, way, users) for way in ("/loop", "/threads"))
        compare("`GET /recommend`", ours, "implicit, SQL read and fold-in", with_sql)
        compare("the same", ours, "implicit from memory", load(url, "/memory", users))
        uncached = penchant("/recommend", users, cache_megabytes=0)
        compare("the same, with nothing cached", uncached, "implicit, SQL read and fold-in", with_sql)
        committing = max(load(url, way, *posting) for way in ("/loop", "/threads"))
        compare("`POST /ratings`, one each", penchant("/ratings", *posting), "a commit per request", committing)
        table("Routes that do nothing", "work", "FastAPI", "peer", "", "ratio")
        compare("a `GET`", load(url, "/nothing", users), "implicit, SQL read and fold-in", with_sql)
        compare("a validated `POST`", load(url, "/nothing", *posting), "a commit per request", committing)


@contextmanager
def on_core(core: int) -> Iterator[None]:
    """Processes started inside inherit it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def _peer(data: Dataset, site: Site) -> Iterator[str]:
    rated, port = matrix(data), free_port()
    peers.implicit_als(rated).save(site.folder / "implicit.npz")
    save_npz(site.folder / "rated.npz", rated)
    options = f"--factory --host 127.0.0.1 --port {port} --no-access-log --no-proxy-headers --log-level error".split()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "peer_service:create",
        "--app-dir",
        str(Path(__file__).parent),
        *options,
    ]
    env = os.environ | {"PEER_DATABASE_URL": site.database().engine.url.render_as_string(hide_password=False)}
    url = f"http://127.0.0.1:{port}"

    def answers() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/memory/0", trust_env=False).is_success
        return False

    with on_core(SERVER_CORE):
        process = subprocess.Popen(command, cwd=site.folder, env=env)
    try:
        wait_for(answers, 60)
        yield url
    finally:
        process.terminate()
        process.wait()
