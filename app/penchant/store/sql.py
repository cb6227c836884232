"""The few pieces of SQL that differ between SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

from pydantic_core import to_json
from sqlalchemy import BigInteger, ColumnElement, Connection, Dialect, Table, Text, TypeDecorator, bindparam, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.elements import ClauseElement
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.sql.selectable import TableValuedAlias
from sqlalchemy.types import NullType

PAIR_SPAN = 2**31  # a pair of keys travels as one number: user × PAIR_SPAN + item
_NAMED_SQLITE = sqlite.dialect(paramstyle="named")
_ROWS_AT_ONCE = 100  # in one VALUES clause: more takes fewer calls, but SQLite limits a statement's parameters
_WORTH_STAGING = 1000  # rows; with fewer, the temporary table costs more than it saves


def _as_list(values: Iterable[Any], dialect: Dialect) -> Any:
    return to_json(list(values)).decode() if dialect.name == "sqlite" else list(values)


class _List(TypeDecorator[Any]):
    impl = NullType
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return _as_list(value, dialect)


class _Numbers(FunctionElement[Any]):
    name = "numbers"
    element = "bigint"
    inherit_cache = True


class _Strings(_Numbers):
    name = "strings"
    element = "text"
    inherit_cache = True


class _Rows(FunctionElement[Any]):
    """For `Prepared` alone, since SQLAlchemy's cache would not tell two sets of columns apart."""

    name = "rows"
    inherit_cache = False
    kinds: Mapping[str, type]


@compiles(_Rows, "sqlite")
def _json_rows(call: _Rows, compiler: SQLCompiler, **options: Any) -> str:
    parts = ", ".join(f"json_extract(value, '$[{at}]') AS {name}" for at, name in enumerate(call.kinds))
    return f"(SELECT {parts} FROM json_each({compiler.process(call.clauses, **options)}))"


@compiles(_Rows)
def _array_rows(call: _Rows, compiler: SQLCompiler, **options: Any) -> str:
    kinds = enumerate(call.kinds.items())
    parts = ", ".join(
        f"CAST(entry->>{at} AS {'text' if kind is str else 'bigint'}) AS {name}" for at, (name, kind) in kinds
    )
    return f"(SELECT {parts} FROM json_array_elements(CAST({compiler.process(call.clauses, **options)} AS json)) entry)"


def tabled(parameter: str, **kinds: type) -> TableValuedAlias:
    """A parameter with the JSON of rows of whole numbers and text, as a table with these columns."""
    call = _Rows(bindparam(parameter, type_=Text))
    call.kinds = kinds
    return call.table_valued(*kinds)


def upsert(conn: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if conn.dialect.name == "sqlite" else postgresql.insert(table)


@compiles(_Numbers, "sqlite")
def _json_each(call: _Numbers, compiler: SQLCompiler, **options: Any) -> str:
    return f"json_each({compiler.process(call.clauses, **options)})"


@compiles(_Numbers)
def _unnest(call: _Numbers, compiler: SQLCompiler, **options: Any) -> str:
    return f"(SELECT unnest(CAST({compiler.process(call.clauses, **options)} AS {call.element}[])) AS value)"


def listed(parameter: str, kind: type) -> TableValuedAlias:
    """A list parameter as a table with the column `value`: one statement for lists of any length."""
    call = _Strings if kind is str else _Numbers
    return call(bindparam(parameter, type_=_List)).table_valued("value")


def among(column: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    return column.in_(select(listed(parameter, column.type.python_type).c.value))


class Joined(FunctionElement[str]):
    """A group's values as text, with commas between them. NULLs are left out."""

    type = Text()
    separator = ","
    inherit_cache = True


class Lines(Joined):
    separator = "\n"
    inherit_cache = True


@compiles(Joined, "sqlite")
def _group_concat(call: Joined, compiler: SQLCompiler, **options: Any) -> str:
    """It is faster without a CAST, and with its default separator."""
    separator = "" if call.separator == "," else f", '{call.separator}'"
    return f"group_concat({compiler.process(call.clauses, **options)}{separator})"


@compiles(Joined)
def _string_agg(call: Joined, compiler: SQLCompiler, **options: Any) -> str:
    return f"string_agg(CAST({compiler.process(call.clauses, **options)} AS text), '{call.separator}')"


class Now(FunctionElement[int]):
    """The database's clock, so that leases do not depend on the workers' clocks agreeing."""

    type = BigInteger()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "CAST((julianday('now') - 2440587.5) * 86400e6 AS INTEGER)"


@compiles(Now)
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "CAST(extract(epoch FROM clock_timestamp()) * 1e6 AS bigint)"


def identity(conn: Connection) -> str:
    """Tells a database from its copies: SQLite's by its path, and PostgreSQL's by the numbers of its objects."""
    if conn.dialect.name == "sqlite":
        return str(conn.exec_driver_sql("SELECT file FROM pragma_database_list WHERE name = 'main'").scalar())
    numbers = "SELECT oid || '/' || 'state'::regclass::oid FROM pg_database WHERE datname = current_database()"
    return str(conn.exec_driver_sql(numbers).scalar())


class Prepared:
    """A statement that is compiled once and runs on the driver's own cursor, which saves a busy route up to a tenth.

    Rows come as the driver makes them: SQLite's hold numbers for booleans, and text for JSON.
    """

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[str, tuple[str, Mapping[str, Any]]] = {}

    def __call__(self, conn: Connection, **values: Any) -> Sequence[Any]:
        """A value that is not a number, text, bytes or None is a list for `listed` or `among`."""
        text, constants = self._for(conn.dialect)
        given = {
            name: v if isinstance(v, int | float | str | bytes | None) else _as_list(v, conn.dialect)
            for name, v in values.items()
        }
        with closing(conn.connection.cursor()) as cursor:
            cursor.execute(text, {**constants, **given})
            return cursor.fetchall() if cursor.description else ()

    def for_each(self, conn: Connection, rows: Iterable[Mapping[str, Any]]) -> None:
        with closing(conn.connection.cursor()) as cursor:
            cursor.executemany(self._for(conn.dialect)[0], list(rows))

    def _for(self, dialect: Dialect) -> tuple[str, Mapping[str, Any]]:
        """The SQL with named parameters, and the values of those that the statement itself gives."""
        if dialect.name not in self._compiled:
            compiled = self._statement.compile(dialect=_NAMED_SQLITE if dialect.name == "sqlite" else dialect)
            self._compiled[dialect.name] = str(compiled), compiled.params
        return self._compiled[dialect.name]


def insert_columns(conn: Connection, table: Table, columns: Sequence[Sequence[Any]]) -> None:
    """Appends whole rows by the driver's fastest way."""
    names = ", ".join(table.c.keys())
    cursor: Any = conn.connection.cursor()
    with closing(cursor):
        if conn.dialect.name == "sqlite":
            _insert_into_sqlite(cursor, table.name, names, columns)
            return
        with cursor.copy(f"COPY {table.name} ({names}) FROM STDIN") as copy:
            for row in zip(*columns, strict=True):
                copy.write_row(row)


def _insert_into_sqlite(cursor: sqlite3.Cursor, table: str, names: str, columns: Sequence[Sequence[Any]]) -> None:
    """Each statement opens every index and parent table anew, so many rows go through a plain table and one INSERT.

    They go in by item, so that each page of the index on items is written once.
    """
    order = "item_key" if "item_key" in names else "1"
    width, count = len(columns), len(columns[0])
    slots, staged = f"({', '.join('?' * width)})", f"temp.staged_{table}"
    whole = count - count % _ROWS_AT_ONCE if count >= _WORTH_STAGING else 0
    if whole:
        flat, step = [None] * (width * count), width * _ROWS_AT_ONCE
        for at, column in enumerate(columns):
            flat[at::width] = column
        groups = (flat[at : at + step] for at in range(0, width * whole, step))
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {staged} ({names})")
        cursor.executemany(f"INSERT INTO {staged} VALUES {', '.join([slots] * _ROWS_AT_ONCE)}", groups)
        cursor.execute(f"INSERT INTO {table} ({names}) SELECT * FROM {staged} ORDER BY {order}")
        cursor.execute(f"DELETE FROM {staged}")
    rest = zip(*(column[whole:] for column in columns), strict=True)
    cursor.executemany(f"INSERT INTO {table} ({names}) VALUES {slots}", rest)
