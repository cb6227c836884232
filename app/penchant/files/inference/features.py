"""Reads the columns that become features or context. A column's type follows from all of its cells."""

import ast
from contextlib import suppress
from typing import Any

import polars as pl
from pydantic_core import from_json

from penchant.files.inference.numbers import Numbers, is_number
from penchant.files.table import STRING, Column
from penchant.schemas.files import Decimal

BOOLEANS = {"true": True, "false": False}
_CODE = r"^(0\d|\+\d{7}|\d{16})"  # digits that are not a quantity: postcodes, telephone numbers and the like
_LIST = r"""\||^\[\s*(["'].*["'],?\s*)?\]$"""


class Feature:
    """One column. Its `type` is None if it holds nested objects, which no feature can."""

    def __init__(self, column: Column, decimal: Decimal | None, allow_lists: bool) -> None:
        self.column, self._numbers = column, Numbers(column, decimal)
        self.type = _infer_type(column, allow_lists)

    def values(self, chunk: pl.DataFrame) -> list[Any]:
        """None where the value is missing."""
        texts = chunk.select(self.column.text).to_series()
        convert = _members if self.type == "list" else str
        if self.column.table.typed:
            cells = zip(texts, chunk[self.column.key], strict=True)
            return [text and (convert(cell[1:]) if cell[0] == STRING else _json(cell)) for text, cell in cells]
        if self.type == "boolean":
            return [text and BOOLEANS[text.lower()] for text in texts]
        if self.type in ("number", "number or text"):
            numbers = zip(texts, self._numbers.parse(chunk), strict=True)
            return [text if n is None else int(n) if n.is_integer() and abs(n) < 2**53 else n for text, n in numbers]
        return [text and convert(text) for text in texts]


def _infer_type(column: Column, allow_lists: bool) -> str | None:
    text, is_list = column.text, column.matches(_LIST) & allow_lists
    if column.table.typed:
        is_nested, is_string = column.cell.str.contains(r"^(\{|\[[\[{])"), column.cell.str.starts_with(STRING)
        nested, lists = column.table.aggregate(is_nested.any(), (is_string & is_list).any())
        return None if nested else "list" if lists else "as typed"
    is_boolean = text.str.to_lowercase().is_in(list(BOOLEANS))
    filled, booleans, numbers, codes, lists = column.table.aggregate(
        text.count(), is_boolean.sum(), is_number(text).sum(), column.matches(_CODE).any(), is_list.any()
    )
    if lists:
        return "list"
    if filled and booleans == filled:
        return "boolean"
    if 2 * numbers > filled and not codes:
        return "number" if numbers == filled else "number or text"
    return "text"


def _members(text: str) -> Any:
    """Splits `Action|Comedy`, or parses a list as JSON or Python prints it."""
    if text.startswith("["):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if text[1:].lstrip().startswith('"'):
                return from_json(text)
            if isinstance(value := ast.literal_eval(text), list) and all(isinstance(member, str) for member in value):
                return value
    return [member for part in text.split("|") if (member := part.strip())]


def _json(cell: str) -> Any:
    return float(cell) if cell.endswith("inf") else from_json(cell)
