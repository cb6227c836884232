"""Penchant inside the test's own process, which saves the seconds that a new one spends on imports and kernels.

Where the subject is a process, its log or its limits, use the real ones of `Site.serve`, `Site.spawn` and `Site.run`.
"""

import gc
import io
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from unittest.mock import patch

import uvicorn

from penchant import app, cli
from penchant.errors import Conflict
from penchant.runtime.connection import Connection
from penchant.store import jobs, schema
from penchant.training import artifact_store
from penchant.worker import run_next
from tests.support.server import Server, Site

POLL_SECONDS = 0.02


class InlineSite(Site):
    def __init__(self, folder, **settings):
        super().__init__(folder, **settings)
        self._running = ExitStack()

    def serve_inline(self, worker=True, **settings):
        """The API on a thread, with a real socket. The worker runs the jobs that are asked for, and no others."""
        configured = self.configured(**settings)
        with closing(schema.migrate(configured)) as db:
            artifact_store.claim(configured, db)
        url = self._running.enter_context(listening(app.create(configured)))
        server = Server(None, url, (self.settings | settings).get("admin_key"))
        self._running.callback(server.http.close)
        if worker:
            self._running.enter_context(self.working(**settings))
        return server

    @contextmanager
    def working(self, **settings):
        """Runs jobs on a thread until the block ends, and then cancels those that are left."""
        configured, done = self.configured(**settings), threading.Event()

        def work():
            while not done.wait(POLL_SECONDS):
                run_next(configured, db)

        with closing(self.database(**settings)) as db, ThreadPoolExecutor(1) as pool:
            worker = pool.submit(work)
            try:
                yield
            finally:
                done.set()
                for job in db.peek(jobs.newest, 100):
                    if not job.ended:
                        with suppress(Conflict):
                            db.write(jobs.cancel, job.id)
            worker.result()

    def run_inline(self, *arguments, check=True, stdin="", **settings):
        """Like `run`, for any command but `serve` and `worker`."""
        words, code = ["penchant", *map(str, arguments)], 0
        given, out, err = (io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8") for text in (stdin, "", ""))
        with (
            _process_settings_kept(),
            chdir(self.folder),
            patch.dict(os.environ, self.environment(**settings), clear=True),
            patch.multiple(sys, argv=words, stdin=given, stdout=out, stderr=err),
        ):
            try:
                cli.main()
            except SystemExit as ending:
                code = ending.code or 0
        if isinstance(code, str):  # as the interpreter ends on a message
            print(code, file=err)
            code = 1
        done = subprocess.CompletedProcess(words, code, *(stream.detach().getvalue().decode() for stream in (out, err)))
        assert done.returncode == 0 or not check, done.stderr
        return done

    def close(self):
        super().close()
        self._running.close()


@contextmanager
def listening(application):
    """Gives the URL. A request that comes before the server has started waits on the socket."""
    options = {"lifespan": "on", "ws": "none", "log_config": None, "access_log": False, "proxy_headers": False}
    server = uvicorn.Server(
        uvicorn.Config(application, http=Connection, timeout_keep_alive=600, timeout_graceful_shutdown=1, **options)
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def _process_settings_kept():
    """Commands change these for good, as they expect the process to end with them."""
    mask, handler, thresholds = os.umask(0o022), signal.getsignal(signal.SIGTERM), gc.get_threshold()
    try:
        yield
    finally:
        os.umask(mask)
        signal.signal(signal.SIGTERM, handler)
        gc.set_threshold(*thresholds)
