"""Runs the API on uvicorn, in one process or several, and stops it without dropping a request.

`_Parent` uses parts that are private to uvicorn, so pyproject.toml bounds its version.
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
from uvicorn.supervisors import Multiprocess

from penchant import logs, settings
from penchant.runtime.connection import Connection
from penchant.runtime.supervisor import exit_after

GRACE_SECONDS = 30
IDLE_SECONDS = 130  # longer than proxies keep an idle connection (Caddy: 120), or we could close one as they use it
YOUNG_OBJECTS = 20_000  # between garbage collections. At Python's 700, the requests in flight alone would set them off.
OPEN_FILES = 10_240  # the usual 1,024 would run out before the limit on waiting requests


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
        http=Connection,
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
