"""Runs an upload's import in another process, where it cannot take the GIL or the memory that requests need."""

from pathlib import Path

import anyio.to_process

from penchant.errors import Unavailable
from penchant.files import collect_seldom
from penchant.schemas.files import ImportOptions, ImportSummary, Kind
from penchant.settings import Settings
from penchant.store.database import Database

AT_ONCE = anyio.CapacityLimiter(2)


async def import_in_subprocess(settings: Settings, path: Path, kind: Kind, options: ImportOptions) -> ImportSummary:
    try:
        return await anyio.to_process.run_sync(_run, settings, path, kind, options, cancellable=True, limiter=AT_ONCE)
    except anyio.BrokenWorkerProcess as error:
        raise Unavailable("the import was stopped before its end; send the file again to finish it") from error


def _run(settings: Settings, path: Path, kind: Kind, options: ImportOptions) -> ImportSummary:
    collect_seldom()
    from penchant.files.importing import import_file

    db = Database(settings)
    try:
        return import_file(db, path, kind, options)
    finally:
        db.close()
