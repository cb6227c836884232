"""Guards SQLite's file: one writer at a time, and a clean restart if a backup is copied over it."""

import fcntl
import os
import shutil
import sqlite3
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

from penchant.errors import Invalid, Unavailable

OLDEST = 3, 35  # the first SQLite with RETURNING
PRAGMAS = (
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",
    "cache_size = -32000",
    "wal_autocheckpoint = 4000",  # pages; a rating changes three, and each checkpoint syncs twice more
)
_WAL_AT, _WAL = 18, b"\2"  # the header's byte for the journal mode. A backup made by VACUUM INTO has 1 there.


class SqliteFile:
    def __init__(self, path: Path, patience: float) -> None:
        if sqlite3.sqlite_version_info < OLDEST:
            needed = f"Penchant needs {OLDEST[0]}.{OLDEST[1]} or later; use a newer Python, or PostgreSQL"
            raise Invalid(f"this Python has SQLite {sqlite3.sqlite_version}, and {needed}")
        self.path, self._patience = path, patience
        self._thread_lock = threading.Lock()
        self._watched: int | None = None  # a descriptor of the file that the connections have open

    def prepare(self, connection: sqlite3.Connection, _: object) -> None:
        """For each new connection."""
        for pragma in PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        if self._watched is None and connection.execute("PRAGMA journal_mode").fetchone() == ("wal",):
            found = self.path.stat()
            self._watched = _descriptor(self.path, found.st_dev, found.st_ino)

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        """Keeps every other thread and process from writing.

        Before 3.51.3, a commit that overlaps another connection's checkpoint can corrupt the file. Checkpoints run
        at the end of a commit, after SQLite has released its own write lock, so this one has to span both.
        """
        with ExitStack() as held:
            if not self._thread_lock.acquire(timeout=self._patience):
                raise Unavailable("the database is busy with other writes")
            held.callback(self._thread_lock.release)
            try:
                lock_file = os.open(f"{self.path}.lock", os.O_RDWR | os.O_CREAT, 0o644)
                held.callback(os.close, lock_file)
                self._lock(lock_file)
            except OSError as error:
                raise Unavailable("the database cannot be locked for writing", error) from error
            yield

    def is_overwritten(self) -> bool:
        return self._watched is not None and os.pread(self._watched, 1, _WAL_AT) != _WAL

    def take_over(self, disconnect: Callable[[], None]) -> None:
        """Serves the backup that was copied over the file. The old write-ahead log would corrupt it.

        The backup moves to a new file, because the connections of every process stay attached to the old one and its
        log. SQLite leaves a log alone when it closes a database that is no longer at its path.
        """
        with self.sole_writer():
            if self._watched is None or not self.is_overwritten():
                return
            if os.path.samestat(os.fstat(self._watched), self.path.stat()):  # or another process came first
                self._wait_until_whole(self._watched)
                fresh = Path(shutil.copy(self.path, f"{self.path}.restored"))
                with closing(sqlite3.connect(fresh)) as connection:
                    connection.execute("PRAGMA journal_mode = WAL")
                for ending in "-wal", "-shm":
                    Path(f"{self.path}{ending}").unlink(missing_ok=True)
                fresh.replace(self.path)
            disconnect()
            self._watched = None

    def _wait_until_whole(self, descriptor: int) -> None:
        deadline = time.monotonic() + self._patience
        while time.monotonic() < deadline:
            page_bytes, pages = struct.unpack_from(">H10xI", os.pread(descriptor, 32, 0).ljust(32, b"\0"), 16)
            if os.fstat(descriptor).st_size >= page_bytes * pages > 0:
                return
            time.sleep(0.01)
        raise Unavailable("the database's file was overwritten, and is not a whole database")

    def _lock(self, descriptor: int) -> None:
        """Until the file is closed."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.001)


@cache
def _descriptor(path: Path, *_identity: int) -> int:
    """One for each file, and never closed: closing any would drop the locks that SQLite holds on it in this process."""
    return os.open(path, os.O_RDONLY)
