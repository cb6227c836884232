"""Real Penchant processes on 127.0.0.1, and a client for them."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import time
from urllib.parse import quote

import httpx

from penchant.artifacts import open_artifacts
from penchant.settings import Settings
from penchant.store import versions
from penchant.store.database import Database

PATIENCE = 300  # the first start compiles the kernels

_numbers = itertools.count()
_reserved = []


def free_port():
    """A port that stays this process's own, so that tests in parallel cannot be given the same one.

    Linux gives a bound port to nobody who asks for any port. As long as its socket does not listen, a server that
    names the port and sets SO_REUSEADDR, as servers do, can still use it.
    """
    _reserved.append(holder := socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def wait_for(condition, seconds=PATIENCE):
    """The condition's first truthy value."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause := min(1.5 * pause, 0.05))
    return value


def start(command, folder, environment=None):
    """Starts a program in a process group of its own, with its output in a file."""
    log = folder / f"process-{next(_numbers)}.log"
    with log.open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        words = list(map(str, command))
        return Process(subprocess.Popen(words, env=environment, cwd=folder, start_new_session=True, **streams), log)


def http_client(url, **options):
    """For plain HTTP. Loading the certificate authorities would take longer than most tests do."""
    return httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False, verify=False, **options)


def in_path(name):
    return quote(name, safe="").replace(".", "%2E")


class Site:
    """One installation: a folder, a database and settings (PENCHANT_ variables without the prefix)."""

    def __init__(self, folder, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.settings = {"data_dir": folder / "data", "auto_train": False, "train_effort": "quick"} | settings
        self._processes = []

    def environment(self, **settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PENCHANT_")}
        own = self.settings | settings
        return inherited | {f"PENCHANT_{name.upper()}": str(value) for name, value in own.items() if value is not None}

    def configured(self, **settings):
        own = self.settings | settings
        return Settings(_env_file=None, **{name: value for name, value in own.items() if value is not None})

    def database(self, **settings):
        return Database(self.configured(**settings))

    def load(self, version):
        """That version's models."""
        with contextlib.closing(self.database()) as db:
            return open_artifacts(self.configured()).verify(db.peek(versions.locate, version).artifact)

    def run(self, *arguments, check=True, stdin=None, **settings):
        """Runs a command to its end."""
        command = [sys.executable, "-m", "penchant", *map(str, arguments)]
        options = {"capture_output": True, "text": True, "timeout": PATIENCE, "input": stdin}
        done = subprocess.run(command, env=self.environment(**settings), cwd=self.folder, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == 0 or not check, done.stderr
        return done

    def spawn(self, *arguments, **settings):
        process = start([sys.executable, "-m", "penchant", *arguments], self.folder, self.environment(**settings))
        self._processes.append(process)
        return process

    def serve(self, *flags, port=None, **settings):
        port = port or free_port()
        process = self.spawn("serve", "--port", port, *flags, **settings)
        server = Server(process, f"http://127.0.0.1:{port}", (self.settings | settings).get("admin_key"))
        wait_for(server.is_ready)
        return server

    def close(self):
        for process in self._processes:
            process.kill()


class Process:
    def __init__(self, popen, log):
        self.popen, self._log = popen, log

    @property
    def log(self):
        return self._log.read_text()

    def signal(self, number):
        """Signals the process and its children."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def stop(self):
        self.popen.terminate()
        return self.popen.wait(60)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.popen.wait()


class Server:
    """`http` is a plain client. The other methods insist on success and return the JSON.

    `process` is None if the server runs inside the test, where pytest shows its log.
    """

    def __init__(self, process, url, key=None):
        self.process, self.url = process, url
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = http_client(url, headers=headers)

    def is_ready(self):
        assert self.process.popen.poll() is None, self.process.log
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success

    def call(self, method, path, body=None, **query):
        answer = self.http.request(method, path, json=body, params=query or None)
        assert answer.is_success, (
            self.process.log[-3000:] if self.process and answer.status_code == 500 else answer.text
        )
        return answer.json()

    def get(self, path, **query):
        return self.call("GET", path, **query)

    def post(self, path, body=None, **query):
        return self.call("POST", path, body, **query)

    def refused(self, status, method, path, **request):
        """The problem's detail."""
        answer = self.http.request(method, path, **request)
        assert (answer.status_code, answer.headers["content-type"]) == (status, "application/problem+json"), answer.text
        return answer.json()["detail"]

    def rate(self, user, item, rating, **more):
        return self.post("/ratings", {"user": user, "item": item, "rating": rating, **more})

    def finish(self, job):
        wait_for(lambda: self.get(f"/jobs/{job['id']}")["status"] not in ("queued", "running"))
        return self.get(f"/jobs/{job['id']}")

    def train(self, **request):
        """The new version's number."""
        job = self.finish(self.post("/train", request))
        assert job["status"] == "succeeded", job
        return job["model_version"]

    def top(self, user, **query):
        return [entry["item"] for entry in self.get(f"/recommend/{in_path(user)}", **query)["items"]]

    def listed(self, **body):
        return [entry["item"] for entry in self.post("/recommend", body)["items"]]
