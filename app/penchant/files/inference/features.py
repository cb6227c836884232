"""Reads the columns that become features or context. A column's type follows from all of its cells."""

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import polars as pl
from pydantic_core import from_json

from penchant.files.inference.numbers import Numbers, is_number
from penchant.files.table import STRING, Table, key
from penchant.schemas.files import Decimal

BOOLEANS = {"true": True, "false": False}
_CODE = r"^(0\d|\+\d{7}|\d{16})"  # postcodes, telephone numbers and the like
_LISTED = r"""^\[\s*(["'].*["'],?\s*)?\]$"""


class Feature:
    """One column. Its `kind` is None if it holds nested objects, which no feature can."""

    def __init__(self, table: Table, column: int, decimal: Decimal | None, lists: bool) -> None:
        self._table, self._column, self._text = table, column, table.text(column)
        self._numbers = Numbers(table, column, decimal)
        self.kind = self._typed_kind(lists) if table.typed else self._spelled_kind(lists)

    def values(self, chunk: pl.DataFrame) -> list[Any]:
        """None where the value is missing."""
        texts = chunk.select(self._text).to_series()
        convert: Callable[[str], Any] = _members if self.kind == "list" else str
        if self._table.typed:
            cells = zip(texts, chunk[key(self._column)], strict=True)
            return [
                None if text is None else convert(cell[1:]) if cell[0] == STRING else _json(cell)
                for text, cell in cells
            ]
        if self.kind == "boolean":
            return [text and BOOLEANS[text.lower()] for text in texts]
        if self.kind in ("number", "number or text"):
            numbers = zip(texts, self._numbers.parse(chunk), strict=True)
            return [text if n is None else int(n) if n.is_integer() and abs(n) < 2**53 else n for text, n in numbers]
        return [text and convert(text) for text in texts]

    def _spelled_kind(self, lists: bool) -> str:
        text = self._text
        filled, booleans, numbers, codes, listed = self._table.survey(
            text.count(),
            text.str.to_lowercase().is_in(list(BOOLEANS)).sum(),
            is_number(text).sum(),
            text.str.contains(_CODE).any(),
            _is_list(text).any(),
        )
        if listed and lists:
            return "list"
        if filled and booleans == filled:
            return "boolean"
        if 2 * numbers > filled and not codes:
            return "number" if numbers == filled else "number or text"
        return "text"

    def _typed_kind(self, lists: bool) -> str | None:
        cell = pl.col(key(self._column))
        nested, listed = self._table.survey(
            cell.str.contains(r"^(\{|\[[\[{])").any(), (cell.str.starts_with(STRING) & _is_list(self._text)).any()
        )
        return None if nested else "list" if listed and lists else "as typed"


def _is_list(text: pl.Expr) -> pl.Expr:
    return text.str.contains("|", literal=True) | text.str.contains(_LISTED)


def _members(text: str) -> Any:
    """`Action|Comedy`, or a list as JSON or Python prints it."""
    if text.startswith("["):
        with suppress(ValueError):
            return from_json(text) if text[1:].lstrip().startswith('"') else _printed(text)
    return [member for part in text.split("|") if (member := part.strip())]


def _printed(text: str) -> list[str]:
    with suppress(SyntaxError, TypeError, RecursionError, MemoryError):
        if isinstance(value := ast.literal_eval(text), list) and all(isinstance(member, str) for member in value):
            return value
    raise ValueError(text)


def _json(cell: str) -> Any:
    return float(cell) if cell.endswith("inf") else from_json(cell)


def unpack(cell: str | None, flat: Mapping[str, Any], role: str) -> dict[str, Any]:
    """A cell that holds a whole JSON object of features, with the row's own columns on top, less what is missing."""
    try:
        packed = from_json(cell) if cell else {}
    except ValueError as error:
        raise ValueError(f"{role}: not valid JSON: {error}") from None
    if not isinstance(packed, dict):
        raise ValueError(f"{role}: is not a JSON object")
    return {name: value for part in (packed, flat) for name, value in part.items() if value is not None}
