"""Requests per second over HTTP, with the server on one core and wrk on another."""

import itertools
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.report import duration
from tests.support.server import Server, Site

KEY = "benchmark-key-for-loopback-only"
SECONDS, ROUNDS, CONNECTIONS = 2, 3, 32
SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
_seeds = itertools.count(1)


class Load(NamedTuple):
    rate: float
    slowest_percent: float

    def __str__(self) -> str:
        return f"{self.rate:,.0f}/s, p99 {duration(self.slowest_percent)}"


class Traffic(NamedTuple):
    """Users and items are drawn at random, and their ids are numbers."""

    url: str
    users: int
    lists: str = "-"  # the path before the user's id
    writes: str = "-"
    items: int = 0
    field: str = "-"  # of a write, beside its user and its item

    def run(self) -> Load:
        wrk = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "--timeout=10s", "-H", f"Authorization: Bearer {KEY}"]
        given = self.lists, self.writes, self.users, self.items, self.field, next(_seeds)
        command = [*wrk, "-s", str(Path(__file__).with_suffix(".lua")), self.url, "--", *map(str, given)]
        with on_core(LOAD_CORE):
            rate, slowest, failed = subprocess.check_output(command, text=True).split()[-3:]
        if int(failed):
            raise SystemExit(f"{failed} requests of {self} failed")
        return Load(float(rate), float(slowest))


def in_turn(*traffics: Traffic) -> list[Load]:
    """Each one's median round. They take turns, so that a slow spell of the machine falls on all alike."""
    rounds = [[traffic.run() for traffic in traffics] for _ in range(ROUNDS)]
    return [sorted(loads)[ROUNDS // 2] for loads in zip(*rounds, strict=True)]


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
def serving(site: Site, cached: bool = True) -> Iterator[Server]:
    with on_core(SERVER_CORE):
        server = site.serve("--no-worker", admin_key=KEY, cache_megabytes=None if cached else 0)
    yield server
    server.process.stop()
