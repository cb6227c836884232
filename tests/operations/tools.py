"""Load on a server, and ways to see what it did."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
from dotenv import dotenv_values
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import http_client, wait_for

ROOT = Path(__file__).parents[2]
KEY = "the-tests-admin-key"


def size(short, long):
    """LONG_TESTS=1 switches to the long form."""
    return long if os.environ.get("LONG_TESTS") else short


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def client(server):
    return http_client(server.url, headers=server.http.headers)


def client_per_process(server, processes):
    """Each keeps a connection to another API process. A request id begins with its process's token."""
    found = {}

    def connect():
        http = client(server)
        if found.setdefault(http.get("/healthz").headers["x-request-id"].partition("-")[0], http) is not http:
            http.close()
        return len(found) == processes

    wait_for(connect)
    return list(found.values())


class Load:
    """Calls `step(http, number)` from several connections while the block runs, and counts what it returns."""

    def __init__(self, server, step, connections=4, pause=0.0):
        self.outcomes = Counter()
        self._clients, self._step, self._pause = [client(server) for _ in range(connections)], step, pause
        self._numbers, self._done, self._lock = itertools.count(), threading.Event(), threading.Lock()

    def __enter__(self):
        self._pool = ThreadPoolExecutor(len(self._clients))
        self._runs = [self._pool.submit(self._run, http) for http in self._clients]
        return self

    def __exit__(self, *_):
        self._done.set()
        self._pool.shutdown()
        for run in self._runs:
            run.result()

    def wait(self, outcome, more):
        """Until that outcome has come so many more times."""
        target = self.outcomes[outcome] + more
        wait_for(lambda: self.outcomes[outcome] >= target or any(run.done() for run in self._runs))

    def _run(self, http):
        with contextlib.closing(http):
            while not self._done.wait(self._pause):
                try:
                    outcome = self._step(http, next(self._numbers))
                except httpx.TransportError as error:
                    outcome = type(error).__name__
                    self._done.wait(0.05)
                with self._lock:
                    self.outcomes[outcome] += 1


def scrape(http):
    """A function that sums the samples with a name and these labels."""
    answer = http.get("/metrics").raise_for_status()
    samples = [sample for family in text_string_to_metric_families(answer.text) for sample in family.samples]
    return lambda name, **labels: sum(
        sample.value
        for sample in samples
        if sample.name == f"penchant_{name}" and labels.items() <= sample.labels.items()
    )


def entries(process):
    """The log's complete lines, each of which must be JSON."""
    return [json.loads(line) for line in process.log.split("\n")[:-1]]


def children(server, word):
    """The server's own child processes that have this word in their command."""
    found = []
    for child in psutil.Process(server.process.popen.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [child] if word in child.cmdline() else []
    return found


@contextlib.contextmanager
def halted_worker(site, step, **settings):
    """A worker that has taken the oldest job and come as far as the step. It is killed when the block ends.

    Its lease is long, so that it runs out when the test says so and not when the machine is busy.
    """
    command = [sys.executable, "-P", Path(__file__).with_name("halting_worker.py"), step]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = site.environment(lease_seconds=3600, **settings)
    with subprocess.Popen(command, env=environment, cwd=site.folder, **pipes) as worker:
        try:
            assert worker.stdout.readline() == "halted\n", worker.stderr.read()
            yield worker
        finally:
            worker.kill()


def make_secrets(folder):
    subprocess.run(["make", "--silent", "--file", ROOT / "Makefile", "secrets"], cwd=folder, check=True)
    return dotenv_values(folder / ".env")
