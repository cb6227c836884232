"""Imports an upload in a subprocess, where it cannot take the GIL or the memory that requests need."""

from contextlib import closing
from pathlib import Path

import anyio.to_process

from penchant.errors import Unavailable
from penchant.files import collect_seldom
from penchant.schemas.files import ImportOptions, ImportSummary, Kind
from penchant.settings import Settings
from penchant.store.database import Database

AT_ONCE = anyio.CapacityLimiter(2)  # more would make uploads wait less, and take more cores and memory from requests


async def import_in_subprocess(settings: Settings, path: Path, kind: Kind, options: ImportOptions) -> ImportSummary:
    try:
        return await anyio.to_process.run_sync(_run, settings, path, kind, options, cancellable=True, limiter=AT_ONCE)
    except anyio.BrokenWorkerProcess as error:
        raise Unavailable("the import was stopped before its end; send the file again to finish it") from error


def _run(settings: Settings, path: Path, kind: Kind, options: ImportOptions) -> ImportSummary:
    collect_seldom()
    from penchant.files.importing import import_file

    with closing(Database(settings)) as db:
        return import_file(db, path, kind, options)
