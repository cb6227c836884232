"""Reading and writing users' files. Polars is slow to load, so it is imported only once there is a file."""

import gc
from collections.abc import Callable
from contextlib import closing
from typing import IO

from penchant.schemas.files import ImportOptions, ImportSummary, Kind
from penchant.settings import Settings

IDLE_SECONDS = 300  # an upload's subprocess waits this long for another, which then starts a second sooner


def run_import(
    settings: Settings,
    file: IO[bytes],
    kind: Kind,
    options: ImportOptions,
    progress: Callable[[float, str], None] = lambda *_: None,
    may_rescale: bool = True,
) -> ImportSummary:
    """For a process that does nothing else: the command, or an upload's subprocess."""
    gc.set_threshold(500_000)  # rows are tuples without cycles, which a collection would only walk
    from penchant.files.importing import import_file
    from penchant.store.database import Database

    with closing(Database(settings)) as db:
        return import_file(db, file, kind, options, progress, may_rescale)
