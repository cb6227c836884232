"""Imports an uploaded file, for the API and for the console."""

import tempfile
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from penchant.errors import Unavailable
from penchant.files.subprocess import import_in_subprocess
from penchant.http.access import require
from penchant.http.routing import Call
from penchant.schemas.files import ImportOptions, ImportSummary, Kind
from penchant.store import state


@asynccontextmanager
async def received(chunks: AsyncIterable[bytes]) -> AsyncIterator[Path]:
    """An upload as a temporary file."""
    try:
        with tempfile.TemporaryDirectory(prefix="penchant-") as folder:
            async with await anyio.open_file(path := Path(folder, "upload"), "wb") as file:
                async for chunk in chunks:
                    await file.write(chunk)
            yield path
    except OSError as error:
        raise Unavailable(f"the server cannot keep the upload on its disk: {error.strerror}") from error


async def import_upload(call: Call, path: Path, kind: Kind, options: ImportOptions) -> ImportSummary:
    if options.scale:
        now = await anyio.to_thread.run_sync(call.db.peek, state.read)
        if options.scale != [now.rating_min, now.rating_max]:
            require(call.key_scope, "admin")
    return await import_in_subprocess(call.service.settings, path, kind, options)
