"""Reads the columns that become features or context. A column's type follows from all of its cells."""

from contextlib import suppress
from typing import Any

import polars as pl
from pydantic_core import from_json

from penchant.errors import Invalid
from penchant.files.inference import lists
from penchant.files.inference.numbers import Numbers, is_number
from penchant.files.inference.times import Times
from penchant.files.table import STRING, Column
from penchant.schemas.files import ImportOptions

BOOLEANS = {"true": True, "false": False}
_LIKE_A_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|(\d\d?[-/. ]\w+|[A-Za-z]+\.? \d\d?,?)[-/. ](19|20)\d\d)\b"
_CODE = r"^(0\d|\+\d{7}|\d{16})"  # digits that are not a quantity: postcodes, telephone numbers and the like


class Feature:
    def __init__(self, column: Column, options: ImportOptions, is_list: bool | None, is_filtered: bool) -> None:
        """`is_list` is None to go by the column's name and cells. Filters need an item's dates in ISO 8601."""
        self.column, self._numbers = column, Numbers(column, options.decimal)
        self._dates = _dates(column, options) if is_filtered and is_list is None and not column.table.typed else None
        self._separators = [] if self._dates else lists.separators_of(column, is_list)
        self.type = "list" if self._separators else "as typed" if column.table.typed else _infer_type(column)
        self.type = "date" if self._dates else self.type
        self.may_hold_objects = not column.first(~column.matches(r"^\{"))

    def values(self, chunk: pl.DataFrame) -> list[Any]:
        """None where the value is missing. They may be nested."""
        texts = chunk.select(self.column.text).to_series()
        if self.column.table.typed:
            cells = zip(texts, chunk[self.column.key], strict=True)
            return [text and (self._string(cell[1:]) if cell[0] == STRING else _json(cell)) for text, cell in cells]
        if self._dates:
            instants = self._dates.parse(chunk).cast(pl.Datetime("us")).dt.to_string("%FT%TZ")
            return instants.str.strip_suffix("T00:00:00Z").to_list()
        if self.type == "boolean":
            return [text and BOOLEANS[text.lower()] for text in texts]
        if self.type in ("number", "number or text"):
            numbers = zip(texts, self._numbers.parse(chunk), strict=True)
            return [text if n is None else int(n) if n.is_integer() and abs(n) < 2**53 else n for text, n in numbers]
        return [text and self._string(text) for text in texts]

    def _string(self, text: str) -> Any:
        return lists.members(text.strip(), self._separators, self.column.name) if self._separators else text


def _dates(column: Column, options: ImportOptions) -> Times | None:
    """None unless every cell is a date beyond doubt, and some are not in ISO 8601."""
    if not column.every(column.matches(_LIKE_A_DATE)) or column.every(column.matches(r"^\d{4}-\d\d-\d\d")):
        return None
    times = Times(column, None, options)
    with suppress(Invalid):
        unread = (
            times.parse(chunk).null_count() - chunk.select(column.text).to_series().null_count()
            for chunk in column.table
        )
        return None if any(unread) else times
    return None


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
