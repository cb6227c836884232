"""Keyset paging with opaque cursors."""

import base64
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from pydantic_core import to_json
from sqlalchemy import BigInteger, Column, Connection, Integer, Row, Select, SmallInteger, tuple_

from penchant.errors import Invalid
from penchant.schemas.fields import Page, Text

_NUMBERS: dict[type, TypeAdapter[Any]] = {
    kind: TypeAdapter(Annotated[int, Field(gt=-(2**bits), lt=2**bits)])
    for kind, bits in ((SmallInteger, 15), (Integer, 31), (BigInteger, 63))
}
_TEXT = TypeAdapter(Text)
_CURSOR = TypeAdapter(list[int | str])


def _adapter(column: Column[Any]) -> TypeAdapter[Any]:
    if isinstance(column.type, Integer):
        return _NUMBERS[type(column.type)]
    return _TEXT


def fetch(
    conn: Connection, query: Select[*tuple[Any, ...]], order: Sequence[Column[Any]], page: Page
) -> tuple[Sequence[Row[*tuple[Any, ...]]], str | None]:
    """One page and the next one's cursor. `query` must select the `order` columns, and they must be unique."""
    if page.cursor:
        try:
            parts = zip(order, _CURSOR.validate_json(base64.urlsafe_b64decode(page.cursor)), strict=True)
            after = [_adapter(column).validate_python(part) for column, part in parts]
        except ValueError:
            raise Invalid("cursor: not a `next_cursor` from this route") from None
        query = query.where(tuple_(*order) > tuple_(*after, types=[column.type for column in order]))
    rows = conn.execute(query.order_by(*order).limit(page.limit + 1)).all()
    if len(rows) <= page.limit:
        return rows, None
    last = rows[page.limit - 1]._mapping
    return rows[: page.limit], base64.urlsafe_b64encode(to_json([last[column] for column in order])).decode()
