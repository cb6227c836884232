"""What every format is read into: named columns of text, kept on disk, with each row's line number."""

import os
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

import polars as pl

from penchant import limits
from penchant.errors import TooLarge

LINE = "line"
SCALE_KEY = "penchant.scale"  # in a Parquet file's metadata
FAULT = "fault"  # why the row as a whole cannot be read, or null
STRING = '"'  # in a typed table, a string is this mark and its text, and any other value is its JSON
CHUNK_CELLS = 500_000  # larger chunks are quicker, and take more memory
MISSING = ["", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "\\N", "#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?"]


class Spool:
    """A list of frames on disk, so that memory does not grow with the file.

    Spools share a `scratch` file from `tempfile.TemporaryFile`. It has no name, so even a kill leaves nothing behind.
    """

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._parts: list[tuple[int, int, list[str]]] = []  # size, offset and columns
        self.rows = 0

    def append(self, frame: pl.DataFrame) -> None:
        packed = frame.write_ipc(None, compression="lz4").getbuffer()
        self._parts.append((len(packed), self._scratch.seek(0, os.SEEK_END), frame.columns))
        self._scratch.write(packed)
        self._scratch.flush()
        self.rows += frame.height

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.frames()

    def frames(self, only: Container[str] | None = None) -> Iterator[pl.DataFrame]:
        for size, offset, columns in self._parts:
            wanted = None if only is None else [name for name in columns if name in only]
            yield pl.read_ipc(os.pread(self._scratch.fileno(), size, offset), columns=wanted)


@dataclass
class Table:
    format: str
    chunks: Spool
    unit: str = "line"  # what messages call a row
    typed: bool = False  # JSON and Parquet tell the string "7" from the number 7
    has_header: bool = True
    separator: str | None = None
    scale: list[float] | None = None  # of the ratings, if the file states it
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_columns(self, names: Iterable[str]) -> None:
        for name in names:
            self.columns.append(Column(self, len(self.columns), name))
            check_width(len(self.columns))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.frames({FAULT, *(column.key for column in self.columns)})

    def frames(self, keys: set[str]) -> Iterator[pl.DataFrame]:
        """The line and these columns of the chunks that have rows. A cell that its row lacks is null."""
        for chunk in self.chunks.frames({LINE, *keys}):
            if chunk.height:
                yield chunk.with_columns(pl.lit(None, pl.String).alias(key) for key in keys.difference(chunk.columns))

    def last_line(self) -> int:
        return max((int(chunk[LINE][-1]) for chunk in self.frames(set())), default=0)

    def count(self, *conditions: pl.Expr) -> list[int]:
        """How many rows meet each."""
        sums = {str(at): condition.sum() for at, condition in enumerate(conditions)}
        keys = {key for condition in conditions for key in condition.meta.root_names()}
        counts = [chunk.select(**sums).row(0) for chunk in self.frames(keys)]
        return [sum(row[at] for row in counts) for at in range(len(conditions))]


class Column:
    """`cell` is the expression for a cell as it was read, and `text` for its text, or null if it is `MISSING`.

    `string` is the same as `text`, but null for the numbers, lists and other values of a typed table.
    """

    def __init__(self, table: Table, position: int, name: str) -> None:
        self.table, self.position, self.name = table, position, name
        self.key = f"c{position}"  # its name in the frames: the file's own may repeat, or look like a pattern to Polars
        self.cell = pl.col(self.key)
        text = self.cell.str.strip_prefix(STRING).str.strip_chars() if table.typed else self.cell
        self.text: pl.Expr = pl.when(~text.is_in(MISSING)).then(text)
        self.string: pl.Expr = pl.when(self.cell.str.starts_with(STRING)).then(self.text) if table.typed else self.text

    def matches(self, pattern: str) -> pl.Expr:
        return self.text.str.contains(pattern)

    def first(self, where: pl.Expr | bool = True) -> str | None:
        """The first value that meets the condition, with its line and column, for a message. None if there is none."""
        for chunk in self.table.frames({self.key}):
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
