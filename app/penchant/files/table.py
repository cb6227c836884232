"""What every format is read into: named columns of text, with each row's line number."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from penchant import limits
from penchant.errors import TooLarge
from penchant.files.spool import Spool

LINE = "line"
FAULT = "fault"  # why the row could not be split into cells
STRING = '"'  # in a typed table, a string is this mark and its text, and any other value is its JSON
CHUNK_CELLS = 500_000
MISSING = ["", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "\\N", "#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?"]


def key(column: int) -> str:
    """Frames go by position, as a file's names may repeat, be empty, or look like patterns to Polars."""
    return f"c{column}"


def check_width(columns: int) -> None:
    if columns > limits.COLUMNS:
        raise TooLarge(f"the file has more than {limits.COLUMNS} columns, which is the limit")


@dataclass
class Table:
    format: str
    names: list[str]
    chunks: Spool
    unit: str = "line"
    typed: bool = False  # JSON and Parquet tell the string "7" from the number 7
    headed: bool = True
    separator: str | None = None
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """A cell that its row lacks is null."""
        for chunk in self.chunks:
            absent = {key(column) for column in range(len(self.names))}.difference(chunk.columns)
            yield chunk.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)

    def text(self, column: int) -> pl.Expr:
        """The cell's text, or null for the usual ways of leaving a value out."""
        cell = pl.col(key(column))
        text = cell.str.strip_prefix(STRING).str.strip_chars() if self.typed else cell
        return pl.when(~text.is_in(MISSING)).then(text)

    def survey(self, *measures: pl.Expr) -> tuple[Any, ...]:
        """Aggregates over the whole file."""
        named = (measure.alias(str(at)) for at, measure in enumerate(measures))
        return self.chunks.lazy().select(named).collect(engine="streaming").row(0)

    def first(self, column: int, where: pl.Expr) -> str | None:
        """The first such cell, as a message names it."""
        for chunk in self.chunks:
            if key(column) in chunk.columns and (found := chunk.filter(where)).height:
                line, text = found.head(1).select(LINE, self.text(column)).row(0)
                return f"{self.unit} {line}: {self.names[column]}: {quoted(text)}"
        return None

    def every(self, column: int, holds: pl.Expr) -> bool:
        """Whether the column has values, and this is true of them all."""
        filled = self.text(column).is_not_null()
        return self.first(column, filled & ~holds.fill_null(False)) is None and self.first(column, filled) is not None


def quoted(text: str) -> str:
    return repr(text[:60]) + "…" * (len(text) > 60)
