"""Keeps a worker process running beside the API, and no longer."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from penchant.logs import log

RESTART_SECONDS = 1
STOP_SECONDS = 10


@contextmanager
def supervised_worker() -> Iterator[None]:
    stopping = threading.Event()
    supervisor = threading.Thread(target=_supervise, args=(stopping,))
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()


def exit_on_sigterm() -> None:
    """By an exception, so that clean-up runs. Python drops one that lands in a finaliser, so the signal comes again."""

    def repeat(dropped: sys.UnraisableHookArgs) -> None:
        if dropped.exc_type is SystemExit:
            exit_after(lambda: time.sleep(0.05))
        else:
            sys.__unraisablehook__(dropped)

    sys.unraisablehook = repeat
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def exit_after(wait: Callable[[], object]) -> None:
    """Stops this process in good order once `wait` has returned."""

    def watch() -> None:
        wait()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def _supervise(stopping: threading.Event) -> None:
    command = [sys.executable, "-P", "-m", "penchant", "worker", "--supervised"]
    while not stopping.is_set():
        with subprocess.Popen(command, stdin=subprocess.PIPE) as worker:
            while worker.poll() is None and not stopping.wait(0.2):
                pass
            worker.terminate()
            try:
                worker.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                worker.kill()
        if not stopping.wait(RESTART_SECONDS):
            log.warning("the worker exited with code %d; starting another", worker.returncode)
