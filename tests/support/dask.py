"""A real Dask scheduler and one-thread worker processes on 127.0.0.1."""

import os
import sys
from pathlib import Path

from distributed import Client

from tests.support.server import free_port, start, wait_for

ROOT = Path(__file__).parents[2]
ON_LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def fetch(_, other):
    """Work that needs another host."""
    return other.compute(repr)


class DaskCluster:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, port, self._started = folder, free_port(), []
        self.address = f"tcp://127.0.0.1:{port}"
        self._start("scheduler", "--port", str(port))
        self.client = Client(self.address, timeout=120, set_as_default=False)

    @property
    def workers(self):
        return [process for process in self._started[1:] if process.popen.poll() is None]

    def grow_to(self, count):
        for _ in range(count - len(self.workers)):
            self._start("worker", self.address, "--nthreads", "1")
        wait_for(lambda: len(self.client.nthreads()) == count)

    def actors(self):
        return sum(self.client.run(lambda dask_worker: len(dask_worker.state.actors)).values())

    def close(self):
        self.client.close()
        for process in self._started:
            process.kill()

    def _start(self, *arguments):
        path = os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), str(ROOT)])  # for functions like `fetch`
        command = [sys.executable, "-m", "dask", *arguments, *ON_LOOPBACK]
        self._started.append(start(command, self.folder, os.environ | {"PYTHONPATH": path}))
