"""Runs the API on uvicorn, in one process or several, and stops it without dropping a request.

The two subclasses use parts that are private to uvicorn, so pyproject.toml bounds its version. Its public way to limit
headers is the h11 parser, which serves half as many requests.
"""

import gc
import multiprocessing
import os
import resource
import tempfile

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits
from uvicorn.config import STARTUP_FAILURE
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from penchant import limits, logs, settings
from penchant.http import problems
from penchant.runtime.supervisor import exit_after

GRACE_SECONDS = 30
LINGER_SECONDS = 1
IDLE_SECONDS = 75  # longer than proxies keep an idle connection, or we could close one just as they use it
YOUNG_OBJECTS = 20_000  # between garbage collections. At Python's 700, the requests in flight alone would set them off.
OPEN_FILES = 10_240  # the usual 1,024 would run out before the limit on waiting requests


class _Connection(HttpToolsProtocol):
    url = b""
    _head_bytes: int | None = None  # None except while a request's line and headers arrive

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        """The parser has no limit of its own, and headers are read before any key is checked."""
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > limits.HEADER_BYTES:
                self._refuse(431, f"the headers are larger than the limit of {limits.HEADER_BYTES // 2**20} MiB")

    def send_400_response(self, msg: str) -> None:
        if len(self.url) > limits.URL_BYTES:
            self._refuse(414, f"the URL is longer than the limit of {limits.URL_BYTES} bytes")
        else:
            self._refuse(400, "the request is not valid HTTP")

    def _refuse(self, status: int, detail: str) -> None:
        """In the form of every other error, although the application never sees this request."""
        body = problems.problem(status, detail).model_dump_json()
        head = f"content-type: {problems.MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        self.transport.write(STATUS_LINE[status] + (head + body).encode())
        self.transport.close()

    def shutdown(self) -> None:
        """A connection that looks idle may have a request on its way, so it stays open for one more."""
        self.retire(within=LINGER_SECONDS)
        self.loop.call_later(LINGER_SECONDS, super().shutdown)


class _Parent(Multiprocess):
    def terminate_all(self) -> None:
        """While the parent holds the port, the kernel accepts connections that no process will answer."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def application() -> FastAPI:
    """uvicorn calls this in each API process."""
    from penchant.app import create
    from penchant_models.recommender import warm_up_serving

    if parent := multiprocessing.parent_process():
        exit_after(parent.join)  # or it would hold the port against the next start
    logs.configure(settings.load().log_format)
    with logs.compiling():
        warm_up_serving()
    app = create()
    threadpool_limits(1)
    gc.freeze()  # or every full collection walks all of Numba's objects, and stalls requests
    gc.set_threshold(YOUNG_OBJECTS)
    return app


def run(host: str, port: int, workers: int) -> None:
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(OPEN_FILES, most)), most))
    config = uvicorn.Config(
        application,
        factory=True,
        host=host,
        port=port,
        workers=workers,
        http=_Connection,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
        timeout_worker_healthcheck=60,
    )
    if workers == 1:
        server = uvicorn.Server(config)
        server.run()
        failed = not server.started
    else:
        # The processes count in mapped files. Writing to one on a full disk would kill them, so memory is preferred.
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        with tempfile.TemporaryDirectory(prefix="penchant-metrics-", dir=memory) as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            parent = _Parent(config, [config.bind_socket()])
            parent.run()
        failed = any(child.exitcode == STARTUP_FAILURE for child in parent.processes)
    if failed:
        raise SystemExit(STARTUP_FAILURE)
