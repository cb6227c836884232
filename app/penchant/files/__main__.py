"""The subprocess that imports uploads. Standard input is a socket, on which each job arrives with its open file."""

import os
import signal
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

from penchant.errors import PenchantError
from penchant.files import IDLE_SECONDS, run_import

signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then ends this process
with suppress(EOFError, ConnectionError), Connection(0) as server:
    while server.poll(IDLE_SECONDS):
        job = server.recv()
        with os.fdopen(recv_handle(server), "rb") as file:
            try:
                outcome: object = run_import(file=file, **job)
            except (PenchantError, OSError) as error:
                outcome = error
            except Exception:
                outcome = RuntimeError(traceback.format_exc())
        server.send(outcome)
