"""Reads the columns that become features or context. A column's type follows from all of its cells."""

from typing import Any

import polars as pl
from pydantic_core import from_json

from penchant.files.inference import lists
from penchant.files.inference.numbers import Numbers, is_number
from penchant.files.table import STRING, Column
from penchant.schemas.files import Decimal

BOOLEANS = {"true": True, "false": False}
_CODE = r"^(0\d|\+\d{7}|\d{16})"  # digits that are not a quantity: postcodes, telephone numbers and the like


class Feature:
    def __init__(self, column: Column, decimal: Decimal | None, is_list: bool | None) -> None:
        """`is_list` is None to go by the column's name and cells."""
        self.column, self._numbers = column, Numbers(column, decimal)
        self._separators = lists.separators_of(column, is_list)
        self.type = "list" if self._separators else "as typed" if column.table.typed else _infer_type(column)
        self.may_hold_objects = not column.first(~column.matches(r"^\{"))

    def values(self, chunk: pl.DataFrame) -> list[Any]:
        """None where the value is missing. They may be nested."""
        texts = chunk.select(self.column.text).to_series()
        if self.column.table.typed:
            cells = zip(texts, chunk[self.column.key], strict=True)
            return [text and (self._string(cell[1:]) if cell[0] == STRING else _json(cell)) for text, cell in cells]
        if self.type == "boolean":
            return [text and BOOLEANS[text.lower()] for text in texts]
        if self.type in ("number", "number or text"):
            numbers = zip(texts, self._numbers.parse(chunk), strict=True)
            return [text if n is None else int(n) if n.is_integer() and abs(n) < 2**53 else n for text, n in numbers]
        return [text and self._string(text) for text in texts]

    def _string(self, text: str) -> Any:
        return lists.members(text.strip(), self._separators, self.column.name) if self._separators else text


def _infer_type(column: Column) -> str:
    text = column.text
    is_boolean = text.str.to_lowercase().is_in(list(BOOLEANS))
    filled, booleans, numbers, codes = column.table.count(
        text.is_not_null(), is_boolean, is_number(text), column.matches(_CODE)
    )
    if filled and booleans == filled:
        return "boolean"
    if 2 * numbers > filled and not codes:
        return "number" if numbers == filled else "number or text"
    return "text"


def _json(cell: str) -> Any:
    return float(cell) if cell.endswith("inf") else from_json(cell)
