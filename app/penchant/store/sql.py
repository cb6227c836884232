"""The few pieces of SQL that differ between SQLite and PostgreSQL."""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Dialect, Table, Text, TypeDecorator, bindparam, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.sql.selectable import TableValuedAlias
from sqlalchemy.types import NullType

_ROWS_AT_ONCE = 100
_WORTH_STAGING = 1000


class _List(TypeDecorator[Any]):
    impl = NullType
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return json.dumps(list(value), ensure_ascii=False) if dialect.name == "sqlite" else list(value)


class _Numbers(FunctionElement[Any]):
    name = "numbers"
    element = "bigint"
    inherit_cache = True


class _Strings(_Numbers):
    name = "strings"
    element = "text"
    inherit_cache = True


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


class Textual(FunctionElement[str]):
    """A number where text is wanted. SQLite converts it by itself, and faster than with a CAST."""

    type = Text()
    inherit_cache = True


@compiles(Textual)
def _textual(call: Textual, compiler: SQLCompiler, **options: Any) -> str:
    number = compiler.process(call.clauses, **options)
    return number if compiler.dialect.name == "sqlite" else f"CAST({number} AS text)"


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


def insert_columns(conn: Connection, table: Table, columns: Sequence[Sequence[Any]]) -> None:
    """Appends whole rows by the driver's fastest way."""
    names = ", ".join(table.c.keys())
    if conn.dialect.name == "sqlite":
        _insert_into_sqlite(conn, table.name, names, columns)
        return
    cursor: Any = conn.connection.cursor()
    with cursor, cursor.copy(f"COPY {table.name} ({names}) FROM STDIN") as copy:
        for row in zip(*columns, strict=True):
            copy.write_row(row)


def _insert_into_sqlite(conn: Connection, table: str, names: str, columns: Sequence[Sequence[Any]]) -> None:
    """Each statement opens every index and parent table anew, so many rows go through a plain table and one INSERT."""
    run, width, count = conn.exec_driver_sql, len(columns), len(columns[0])
    slots, staged = f"({', '.join('?' * width)})", f"temp.staged_{table}"
    whole = count - count % _ROWS_AT_ONCE if count >= _WORTH_STAGING else 0
    if whole:
        flat, step = [None] * (width * count), width * _ROWS_AT_ONCE
        for at, column in enumerate(columns):
            flat[at::width] = column
        groups = [tuple(flat[at : at + step]) for at in range(0, width * whole, step)]
        run(f"CREATE TABLE IF NOT EXISTS {staged} ({names})")
        run(f"INSERT INTO {staged} VALUES {', '.join([slots] * _ROWS_AT_ONCE)}", groups)
        run(f"INSERT INTO {table} ({names}) SELECT * FROM {staged}")
        run(f"DELETE FROM {staged}")
    if rest := list(zip(*(column[whole:] for column in columns), strict=True)):
        run(f"INSERT INTO {table} ({names}) VALUES {slots}", rest)
