"""Connections and transactions, with the same guarantees on SQLite and PostgreSQL."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate

import pydantic_core
from sqlalchemy import Connection, bindparam, create_engine, event, exc, func, select, text

from penchant.errors import Unavailable
from penchant.settings import Settings
from penchant.store.sqlite_file import SqliteFile
from penchant.store.urls import database_url

type Work[**Arguments, Result] = Callable[Concatenate[Connection, Arguments], Result]

WAIT_SECONDS = 30
GAP_SECONDS = 0.005  # between a series of writes: SQLite's other writers poll for the lock, and would miss less
ATTEMPTS = 10
PAUSE_SECONDS = 0.002  # before the second attempt, and growing, so that two rivals do not collide again
# PostgreSQL's codes for a lost race: foreign key, unique key, serialisation, deadlock.
_RACES = {"23503", "23505", "40001", "40P01"}
_NO_PRIVILEGE, _READ_ONLY = "42501", "25006"
_DOWN = "the database is unavailable"
# The timeouts keep a paused process from holding up the others. Writers share the lock, unless one must be alone.
_POSTGRESQL_WRITE = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{WAIT_SECONDS}s';"
    f" SET LOCAL idle_in_transaction_session_timeout = '{WAIT_SECONDS // 2}s';"
    " SELECT pg_advisory_xact_lock{}(1885695587, 1)"
)
_BEGIN_SHARED, _BEGIN_ALONE = _POSTGRESQL_WRITE.format("_shared"), _POSTGRESQL_WRITE.format("")


class _Retry(Unavailable):
    """Nothing was committed, and another try may well succeed."""


def _allow_for_pooler(connection: Any, _: object) -> None:
    """Behind a pooler such as PgBouncer, a prepared statement may be gone by the next transaction.

    A pooler gives itself away by greeting its clients with a process id of its own making.
    """
    if connection.execute("SELECT pg_backend_pid()").fetchone()[0] != connection.info.backend_pid:
        connection.prepare_threshold = None
    connection.rollback()


def share_snapshot(conn: Connection) -> str:
    """A name by which other connections to PostgreSQL can see this one's snapshot, for as long as it is open."""
    return str(conn.scalar(select(func.pg_export_snapshot())))


class Database:
    """Runs functions of a connection. The drivers are in autocommit mode, and every BEGIN is sent from here."""

    def __init__(self, settings: Settings) -> None:
        url = database_url(settings)
        self.file = SqliteFile(Path(str(url.database)), WAIT_SECONDS) if url.drivername == "sqlite" else None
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
        event.listen(self.engine, "connect", self.file.prepare if self.file else _allow_for_pooler)

    def peek[**Arguments, Result](
        self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Each statement sees the newest committed data. Cheapest for a single statement."""
        return self._retrying(self.connect, lambda conn: work(conn, *args, **kwargs))

    def read[**Arguments, Result](
        self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """All statements see one snapshot."""
        return self._retrying(self.snapshot, lambda conn: work(conn, *args, **kwargs))

    def write[**Arguments, Result](
        self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """All or nothing, and on disk when it returns. `work` is run again if it loses a race."""
        return self._retrying(self._transaction, lambda conn: work(conn, *args, **kwargs))

    def write_alone[**Arguments, Result](
        self, work: Work[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Like `write`, while no other write runs. For deletions and changes of scale, which no write may straddle."""
        return self._retrying(partial(self._transaction, _BEGIN_ALONE), lambda conn: work(conn, *args, **kwargs))

    def close(self) -> None:
        self._follow_restore()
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
            if code == _READ_ONLY:  # these sessions may stay so for good, while new ones reach a server that writes
                self.engine.dispose()
            if code in (*_RACES, _READ_ONLY) or getattr(error, "connection_invalidated", False):
                raise _Retry(_DOWN, cause) from error
            if self.file and self.file.is_overwritten():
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
        self._follow_restore()
        with self.connect() as conn:
            conn.exec_driver_sql("BEGIN" if self.file else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            if shared:
                conn.execute(
                    text("SET TRANSACTION SNAPSHOT :name").bindparams(bindparam("name", shared, literal_execute=True))
                )
            yield conn
            conn.commit()

    def sole_writer(self) -> AbstractContextManager[None]:
        return self.file.sole_writer() if self.file else nullcontext()

    @contextmanager
    def _transaction(self, begin: str = _BEGIN_SHARED) -> Iterator[Connection]:
        with self.sole_writer(), self.connect() as conn:
            if self.file and self.file.is_overwritten():
                raise _Retry("the database's file was overwritten")
            conn.exec_driver_sql("BEGIN IMMEDIATE" if self.file else begin)
            yield conn
            try:
                conn.commit()
            except exc.DBAPIError as error:  # it may have gone through, so it is not tried again
                raise Unavailable("the database did not confirm the write", error.orig) from error

    def _follow_restore(self) -> None:
        if self.file and self.file.is_overwritten():
            self.file.take_over(self.engine.dispose)

    def _retrying[Result](self, opening: Callable[[], Any], work: Callable[[Connection], Result]) -> Result:
        for attempt in range(ATTEMPTS - 1):
            self._follow_restore()
            with suppress(_Retry), opening() as conn:
                return work(conn)
            time.sleep(PAUSE_SECONDS * attempt * random.random())
        with opening() as conn:
            return work(conn)
