"""What every format is read into: named columns of text, kept on disk, with each row's line number."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from penchant import limits
from penchant.errors import TooLarge

LINE = "line"
FAULT = "fault"  # why the row as a whole cannot be read, or null
STRING = '"'  # in a typed table, a string is this mark and its text, and any other value is its JSON
CHUNK_CELLS = 500_000  # larger chunks are quicker, and take more memory
MISSING = ["", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "\\N", "#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?"]


class Spool:
    """A list of frames in a temporary folder, so that memory does not grow with the file."""

    def __init__(self, scratch: Path) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._parts: list[Path] = []
        self.rows = 0

    def append(self, frame: pl.DataFrame) -> None:
        self._parts.append(self._folder / str(len(self._parts)))
        frame.write_ipc(self._parts[-1], compression="lz4")
        self.rows += frame.height

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (pl.read_ipc(part.read_bytes()) for part in self._parts)

    def lazy(self) -> pl.LazyFrame:
        """All the rows. A column that a frame lacks is null there."""
        return pl.concat([pl.scan_ipc(part, glob=False) for part in self._parts], how="diagonal")


@dataclass
class Table:
    format: str
    chunks: Spool
    unit: str = "line"  # what messages call a row
    typed: bool = False  # JSON and Parquet tell the string "7" from the number 7
    has_header: bool = True
    separator: str | None = None
    columns: list["Column"] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_columns(self, names: Iterable[str]) -> None:
        for name in names:
            self.columns.append(Column(self, len(self.columns), name))
            check_width(len(self.columns))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """The chunks that have rows. A cell that its row lacks is null."""
        for chunk in self.chunks:
            if chunk.height:
                absent = {column.key for column in self.columns}.difference(chunk.columns)
                yield chunk.with_columns(pl.lit(None, pl.String).alias(key) for key in absent)

    def aggregate(self, *measures: pl.Expr) -> tuple[Any, ...]:
        named = (measure.alias(str(at)) for at, measure in enumerate(measures))
        return self.chunks.lazy().select(named).collect(engine="streaming").row(0)


class Column:
    """`cell` is the expression for a cell as it was read, and `text` for its text, or null if it is `MISSING`."""

    def __init__(self, table: Table, position: int, name: str) -> None:
        self.table, self.position, self.name = table, position, name
        self.key = f"c{position}"  # its name in the frames: the file's own may repeat, or look like a pattern to Polars
        self.cell = pl.col(self.key)
        text = self.cell.str.strip_prefix(STRING).str.strip_chars() if table.typed else self.cell
        self.text: pl.Expr = pl.when(~text.is_in(MISSING)).then(text)

    def matches(self, pattern: str) -> pl.Expr:
        return self.text.str.contains(pattern)

    def first(self, where: pl.Expr | bool = True) -> str | None:
        """The first value that meets the condition, with its line and column, for a message. None if there is none."""
        for chunk in self.table:
            for line, text in chunk.filter(where, self.text.is_not_null()).head(1).select(LINE, self.text).rows():
                return f"{self.table.unit} {line}: {self.name}: {quoted(text)}"
        return None

    def every(self, holds: pl.Expr) -> bool:
        """Whether the column has values, and this is true of them all."""
        return not self.first(~holds.fill_null(False)) and bool(self.first())


def check_width(columns: int) -> None:
    if columns > limits.COLUMNS:
        raise TooLarge(f"the file has more than {limits.COLUMNS} columns, which is the limit")


def check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise TooLarge(f"the file unpacks to more than its limit of {most_bytes // 2**20:,} MiB")


def quoted(text: str) -> str:
    return repr(text[:60]) + "…" * (len(text) > 60)
