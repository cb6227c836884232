"""Imports an upload in a subprocess, where it cannot take the GIL or the memory that requests need.

The upload waits in a file without a name, which a kill cannot leave behind. The subprocess is handed it open.
"""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterable
from multiprocessing.reduction import send_handle
from typing import IO, Any

import anyio

from penchant.errors import Unavailable
from penchant.files import IDLE_SECONDS
from penchant.http.routing import Call
from penchant.schemas.files import ImportOptions, ImportSummary, Kind

AT_ONCE = anyio.CapacityLimiter(2)  # more imports at once would take more memory, and wait for each other's writes
_idle: list[_Importer] = []


class _Importer:
    def __init__(self) -> None:
        self._socket, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen([sys.executable, "-P", "-m", "penchant.files"], stdin=theirs.fileno())
        self._used_at = time.monotonic()

    def is_ready(self) -> bool:
        return self._process.poll() is None and time.monotonic() < self._used_at + IDLE_SECONDS / 2

    def run(self, file: IO[bytes], job: dict[str, Any]) -> ImportSummary | Exception:
        try:
            self._socket.send(job)
            send_handle(self._socket, file.fileno(), self._process.pid)
            outcome: ImportSummary | Exception = self._socket.recv()
        except (EOFError, OSError) as error:
            return Unavailable("the import was stopped before its end; send the file again to finish it", error)
        self._used_at = time.monotonic()
        return outcome

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


async def import_upload(call: Call, chunks: AsyncIterable[bytes], kind: Kind, options: ImportOptions) -> ImportSummary:
    job = {
        "settings": call.service.settings,
        "kind": kind,
        "options": options,
        "may_rescale": call.key_scope == "admin",
    }
    try:
        with tempfile.TemporaryFile() as file:
            async for chunk in chunks:
                await anyio.to_thread.run_sync(file.write, chunk)
            file.flush()
            async with AT_ONCE:
                return await _in_subprocess(file, job)
    except OSError as error:
        raise Unavailable(f"the server cannot keep the upload on its disk: {error.strerror}") from error


async def _in_subprocess(file: IO[bytes], job: dict[str, Any]) -> ImportSummary:
    while _idle and not _idle[-1].is_ready():
        _idle.pop().stop()
    importer = _idle.pop() if _idle else _Importer()
    try:
        outcome = await anyio.to_thread.run_sync(importer.run, file, job, abandon_on_cancel=True)
    except BaseException:
        importer.stop()
        raise
    _idle.append(importer)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
