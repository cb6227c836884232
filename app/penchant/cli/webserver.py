"""Runs the API on uvicorn, in one process or several, and stops it without dropping a request."""

import multiprocessing
import os
import resource
import tempfile
from typing import TYPE_CHECKING

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from penchant import limits
from penchant.cli.supervisor import exit_after

if TYPE_CHECKING:
    from fastapi import FastAPI

GRACE_SECONDS = 30
LINGER_SECONDS = 1
IDLE_SECONDS = 75  # longer than proxies keep an idle connection, or we could close one just as they use it
OPEN_FILES = 10_240  # the usual 1,024 would run out before the limit on waiting requests


class _Connection(HttpToolsProtocol):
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
                self.send_400_response(f"The headers are larger than the limit of {limits.HEADER_BYTES // 2**20} MiB.")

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


def application() -> "FastAPI":
    from penchant.app import create

    if parent := multiprocessing.parent_process():
        exit_after(parent.join)  # or it would hold the port against the next start
    return create()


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
