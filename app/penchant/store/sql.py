"""The few pieces of SQL that differ between SQLite and PostgreSQL."""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Dialect, Table, TypeDecorator, bindparam, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.sql.selectable import TableValuedAlias
from sqlalchemy.types import NullType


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


def insert_rows(conn: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Appends whole rows by the driver's fastest way."""
    names = ", ".join(table.c.keys())
    if conn.dialect.name == "sqlite":
        conn.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({', '.join('?' * len(table.c))})", rows)
        return
    cursor: Any = conn.connection.cursor()
    with cursor, cursor.copy(f"COPY {table.name} ({names}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
