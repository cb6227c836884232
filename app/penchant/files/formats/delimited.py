"""Reads CSV and its relatives. Polars splits text that has no quotes, and the `csv` module the rest.

`polars.read_csv` cannot name the line of a bad row, or go on after one.
"""

import csv
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TextIO

import polars as pl

from penchant import limits
from penchant.errors import Invalid
from penchant.files.formats import grid, text
from penchant.files.table import LINE, Spool, Table, quoted
from penchant.schemas.files import LOGS, ImportOptions, Kind

SEPARATORS = {"\t": "tabs", "::": "::", ";": "semicolons", ",": "commas", "|": "pipes", " ": "spaces"}
LONGEST_CELL_LINES = 5000  # more allow longer quoted cells, and make each quote that is left open cost more reading
_SECTION = r"^(\d+):\s*$"  # in the Netflix Prize's files, a line such as `17:` names the item of the lines below it


def read(file: TextIO, head: str, kind: Kind, options: ImportOptions, chunks: Spool) -> Table:
    csv.field_size_limit(limits.LINE_BYTES)
    lines = head.splitlines()[: 2 * grid.SAMPLE_ROWS]
    separator = _separator(lines, kind, options)
    table = Table(f"text with {SEPARATORS[separator]}", chunks, separator=separator)
    sections = len(lines) > 1 and bool(re.match(_SECTION, lines[0]))
    return grid.read(_blocks(file, separator, sections), table, kind, options)


def _separator(head: list[str], kind: Kind, options: ImportOptions) -> str:
    """The one that reveals a header, or else splits the rows most evenly."""

    def merit(separator: str) -> tuple[int, float, int]:
        rows = grid.sample(_split(list(head), separator, None))
        width, share = grid.usual_width([cells for cells in rows.values() if len(cells) > 1])
        split = sum(len(cells) > 1 for cells in rows.values()) / max(len(rows), 1)
        named, line = grid.find_header(rows, kind, options)
        if separator == " " and kind not in LOGS and not (line and named > 1):
            return 0, 0, 0  # titles hold spaces
        return named, round(share * split, 1) if line is None or len(rows[line]) > 1 else 0, width

    return max(SEPARATORS, key=merit)


def _blocks(file: TextIO, separator: str, sections: bool) -> Iterator[pl.DataFrame]:
    """Frames of `grid.SCHEMA`. With `sections`, each rating gets its section's item as its second cell."""
    before, item, cells = 0, "", pl.col(grid.CELLS)
    while lines := text.lines(file):
        block = _split(lines, separator, file).with_columns(pl.col(LINE) + before)
        before += len(lines)
        if sections:
            headings = block[grid.CELLS].list.join(separator).str.extract(_SECTION)
            items = headings.forward_fill().fill_null(item)
            joined = pl.concat_list(cells.list.head(1), pl.lit(items), cells.list.slice(1))
            block = block.with_columns(pl.when(cells.list.len() > 1).then(joined).otherwise(cells))
            block, item = block.filter(headings.is_null()), items[-1]
        yield block


def _split(lines: list[str], separator: str, file: TextIO | None) -> pl.DataFrame:
    """A frame of `grid.SCHEMA`. If a quoted cell runs past the last line, more of the file is appended to `lines`."""
    column = pl.Series(lines, dtype=pl.String)
    if separator != "::" and column.str.contains('"', literal=True).any():
        return pl.DataFrame(list(_records(lines, separator, file)), grid.SCHEMA, orient="row")
    if separator == " ":
        column = column.str.strip_chars().str.replace_all(r"[ \t]{2,}|\t", " ")
    return grid.block_of(column.str.split(separator))


def _records(lines: list[str], separator: str, file: TextIO | None) -> Iterator[tuple[int, list[str], str | None]]:
    """Each row's line, cells and fault. A badly quoted line is split leniently, and strict reading resumes after it."""

    def source(start: int) -> Iterator[str]:
        for at in itertools.count(start):
            if at == len(lines):
                if not (file and (more := text.line(file))):
                    return
                lines.append(more)
            yield lines[at]

    at = width = reread = 0
    while (start := at) < len(lines):
        spanned = itertools.islice(source(start), len(lines) - start + LONGEST_CELL_LINES)
        reader = csv.reader(spanned, delimiter=separator, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            for cells in reader:
                end = start + reader.line_num
                if (len(cells) != width or end > at + 1) and _is_misread(cells, lines[at:end], separator, width):
                    break
                yield at + 1, cells, None
                at, width = end, len(cells)
                if at == len(lines):
                    return
        # Each open quote has the lines below it read again, which must not add up to quadratic time.
        if (reread := reread + start + reader.line_num - at) > 10 * len(lines) + LONGEST_CELL_LINES and file:
            raise Invalid(f"quotes are left open all through the file, as in {quoted(lines[at])}")
        yield at + 1, *_split_leniently(lines[at], separator)
        at += 1


def _is_misread(cells: list[str], spanned: list[str], separator: str, width: int) -> bool:
    """Whether a stray or escaped quote has split a row, or swallowed rows, although the rules of CSV allow it."""
    if len(cells) != width:
        return (len(spanned) > 1 or '\\"' in spanned[0]) and len(_split_leniently(spanned[0], separator)[0]) == width
    return separator in "\t|" and all(line.count(separator) == width - 1 for line in spanned)


def _split_leniently(line: str, separator: str) -> tuple[list[str], str | None]:
    """A line's cells and fault, where quotes are escaped by a backslash or are just part of the text."""
    if '\\"' in line and len(line) < limits.LINE_BYTES:
        return next(csv.reader([line], delimiter=separator, escapechar="\\", skipinitialspace=True)), None
    cells = [cell.strip() for cell in line.split(separator)]
    unclosed = separator in ",;" and any(cell.startswith('"') and cell.count('"') == 1 for cell in cells)
    unquoted = [cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell for cell in cells]
    return unquoted, "has a quote that is not closed at the end of a cell" if unclosed else None
