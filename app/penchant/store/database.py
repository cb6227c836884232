"""Connections and transactions, with the same guarantees on SQLite and PostgreSQL."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import pydantic_core
from sqlalchemy import URL, Connection, bindparam, create_engine, event, exc, func, make_url, select, text

from penchant.errors import Invalid, Unavailable
from penchant.settings import Settings

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Work = Callable[Concatenate[Connection, Arguments], Result]

WAIT_SECONDS = 30
ATTEMPTS = 10
# PostgreSQL's codes for a lost race: foreign key, unique key, serialisation, deadlock.
_RACES = {"23503", "23505", "40001", "40P01"}
_NO_PRIVILEGE = "42501"
_DOWN = "the database is unavailable"
# Without these, a host that vanishes keeps a request waiting for hours. The URL's own parameters outrank them.
_POSTGRESQL_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "5",
    "tcp_user_timeout": f"{WAIT_SECONDS * 1000}",
}
# The timeouts keep a paused process from holding up the others.
_POSTGRESQL_WRITE = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{WAIT_SECONDS}s';"
    f" SET LOCAL idle_in_transaction_session_timeout = '{WAIT_SECONDS // 2}s'"
)
_SQLITE_PRAGMAS = (
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",
    "cache_size = -32000",
    "wal_autocheckpoint = 4000",  # pages; a rating changes three, and each checkpoint syncs twice more
)


class _Retry(Unavailable):
    """Nothing was committed, and another try may well succeed."""


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / "penchant.db"))
    spelled = settings.database_url.get_secret_value()
    try:
        url = make_url(spelled)
    except (exc.ArgumentError, ValueError):
        raise Invalid("PENCHANT_DATABASE_URL is not a URL such as postgresql://user:password@host/name") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        if spelled.count("@") > 1:  # the rest of the password would be taken for the host, which errors name
            raise Invalid("PENCHANT_DATABASE_URL: write an @ in the user name or password as %40")
        return url.set(drivername="postgresql+psycopg", query=_POSTGRESQL_DEFAULTS | dict(url.query))
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise Invalid("PENCHANT_DATABASE_URL must name a PostgreSQL database or a SQLite file")


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _lock(descriptor: int) -> None:
    """Until the file is closed."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.001)


def share_snapshot(conn: Connection) -> str:
    """A name by which other connections to PostgreSQL can see this one's snapshot, for as long as it is open."""
    return str(conn.scalar(select(func.pg_export_snapshot())))


class Database:
    """Runs functions of a connection. The drivers are in autocommit mode, and every BEGIN is sent from here."""

    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self.file = Path(str(url.database)) if url.drivername == "sqlite" else None
        self.engine = create_engine(
            url,
            connect_args={"timeout": WAIT_SECONDS} if self.file else {"client_encoding": "utf8"},
            isolation_level="AUTOCOMMIT",
            pool_size=8,
            max_overflow=16,
            pool_use_lifo=True,
            hide_parameters=True,
            json_deserializer=pydantic_core.from_json,
        )
        if self.file:
            event.listen(self.engine, "connect", _prepare_sqlite)
            self._thread_lock = threading.Lock()

    def peek(self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Each statement sees the newest committed data. Cheapest for a single statement."""
        return self._retrying(self.connect, lambda conn: work(conn, *args, **kwargs))

    def read(self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """All statements see one snapshot."""
        return self._retrying(self.snapshot, lambda conn: work(conn, *args, **kwargs))

    def write(self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """All or nothing, and on disk when it returns. `work` is run again if it loses a race."""
        return self._retrying(self._transaction, lambda conn: work(conn, *args, **kwargs))

    def close(self) -> None:
        with self.sole_writer():  # SQLite checkpoints when its last connection closes
            self.engine.dispose()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        driver, conn = self.engine.dialect.loaded_dbapi, None
        try:
            with self.engine.connect() as conn:
                try:
                    yield conn
                except driver.Error as error:  # from the driver's own cursor, which SQLAlchemy does not watch
                    if self.engine.dialect.is_disconnect(error, conn.connection.dbapi_connection, None):
                        conn.invalidate()
                        raise _Retry(_DOWN, error) from error
                    raise
        except exc.TimeoutError as error:
            raise Unavailable("every database connection is busy") from error
        except (exc.DBAPIError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            code = getattr(cause, "sqlstate", None)
            if code in _RACES or getattr(error, "connection_invalidated", False):
                raise _Retry(_DOWN, cause) from error
            # These are the operator's to put right. A bare DatabaseError is a damaged SQLite file.
            if (
                conn is None
                or code == _NO_PRIVILEGE
                or isinstance(cause, driver.OperationalError | driver.InternalError)
                or type(cause) is driver.DatabaseError
            ):
                raise Unavailable(_DOWN, cause) from error
            raise

    @contextmanager
    def snapshot(self, shared: str | None = None) -> Iterator[Connection]:
        """A new snapshot, or the one that `share_snapshot` named."""
        with self.connect() as conn:
            conn.exec_driver_sql("BEGIN" if self.file else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            if shared:
                conn.execute(
                    text("SET TRANSACTION SNAPSHOT :name").bindparams(bindparam("name", shared, literal_execute=True))
                )
            yield conn
            conn.commit()

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        """On SQLite, keeps every other thread and process from writing.

        Before 3.51.3, a commit that overlaps another connection's checkpoint can corrupt the file. Checkpoints run
        at the end of a commit, after SQLite has released its own write lock, so this one has to span both.
        """
        with ExitStack() as held:
            if self.file:
                if not self._thread_lock.acquire(timeout=WAIT_SECONDS):
                    raise Unavailable("the database is busy with other writes")
                held.callback(self._thread_lock.release)
                try:
                    lock_file = os.open(f"{self.file}.lock", os.O_RDWR | os.O_CREAT, 0o644)
                    held.callback(os.close, lock_file)
                    _lock(lock_file)
                except OSError as error:
                    raise Unavailable("the database cannot be locked for writing", error) from error
            yield

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self.sole_writer(), self.connect() as conn:
            conn.exec_driver_sql("BEGIN IMMEDIATE" if self.file else _POSTGRESQL_WRITE)
            yield conn
            try:
                conn.commit()
            except exc.DBAPIError as error:  # it may have gone through, so it is not tried again
                raise Unavailable("the database did not confirm the write", error.orig) from error

    @staticmethod
    def _retrying(opening: Callable[[], Any], work: Callable[[Connection], Result]) -> Result:
        for _ in range(ATTEMPTS - 1):
            with suppress(_Retry), opening() as conn:
                return work(conn)
        with opening() as conn:
            return work(conn)
