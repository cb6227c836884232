"""Imports an upload in a subprocess, where it cannot take the GIL or the memory that requests need."""

import tempfile
from collections.abc import AsyncIterable
from pathlib import Path

import anyio.to_process

from penchant.errors import Unavailable
from penchant.files import run_import
from penchant.http.access import require
from penchant.http.routing import Call
from penchant.schemas.files import ImportOptions, ImportSummary, Kind
from penchant.store import state

AT_ONCE = anyio.CapacityLimiter(2)  # more imports at once would take more memory, and wait for each other's writes


async def import_upload(call: Call, chunks: AsyncIterable[bytes], kind: Kind, options: ImportOptions) -> ImportSummary:
    try:
        with tempfile.TemporaryDirectory(prefix="penchant-") as folder:
            async with await anyio.open_file(path := Path(folder, "upload"), "wb") as file:
                async for chunk in chunks:
                    await file.write(chunk)
            now = await anyio.to_thread.run_sync(call.db.peek, state.read)
            if options.scale and options.scale != [now.rating_min, now.rating_max]:
                require(call.key_scope, "admin")
            job = call.service.settings, path, kind, options
            return await anyio.to_process.run_sync(run_import, *job, cancellable=True, limiter=AT_ONCE)
    except OSError as error:
        raise Unavailable(f"the server cannot keep the upload on its disk: {error.strerror}") from error
    except anyio.BrokenWorkerProcess as error:
        raise Unavailable("the import was stopped before its end; send the file again to finish it") from error
