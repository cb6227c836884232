"""Finds the table in rows of cells, as CSV files and sheets have them: the header, what is above it, and the data."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from penchant.errors import Invalid
from penchant.files import names
from penchant.files.table import CHUNK_CELLS, FAULT, LINE, Table, check_width
from penchant.schemas.files import LOGS, ImportOptions, Kind

CELLS = "cells"
SCHEMA = pl.Schema({LINE: pl.Int64(), CELLS: pl.List(pl.String), FAULT: pl.String()})
SAMPLE_ROWS = 100  # searched for the header: more allow a longer preamble, and slow every import
Row = Sequence[str]

_NUMBER = re.compile(r"[-+−]?[\d.,]*\d([eE][-+]?\d+)?")


def block_of(rows: pl.Series) -> pl.DataFrame:
    """A frame of `SCHEMA`, from each row's list of cells."""
    return rows.to_frame(CELLS).with_row_index(LINE, 1).with_columns(pl.lit(None).alias(FAULT)).cast(SCHEMA)


def sample(block: pl.DataFrame) -> dict[int, Row]:
    """The first rows that are not empty, by line."""
    rows = block.head(10 * SAMPLE_ROWS).select(LINE, CELLS).rows()
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    return dict(itertools.islice(((line, cells) for line, cells in stripped if any(cells)), SAMPLE_ROWS))


def usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    count, width = max(((count, width) for width, count in Counter(map(len, rows)).items()), default=(0, 0))
    return width, count / max(len(rows), 1)


def find_header(rows: dict[int, Row], kind: Kind, options: ImportOptions) -> tuple[int, int | None]:
    """How many fields the likeliest header names, and its line."""
    told = (entry.rpartition("=")[2] for entry in options.columns)
    given = {names.normalised(name): name for name in told if re.search(r"[^\W\d_]", name)}
    best: tuple[int, int | None] = 0, None
    widest = 0
    for line, cells in rows.items():
        if any("{" in cell for cell in cells):  # JSON, whose keys would pass for the names of columns
            continue
        named = {names.meaning(cell, kind)[0] or given.get(names.normalised(cell)) for cell in cells if cell} - {None}
        filled, numbers = sum(map(bool, cells)), sum(map(_is_number, cells))
        # One known name may just be a value, unless its row has no numbers and is wider than all those above.
        if len(named) > best[0] and (len(named) > 1 or (filled > widest and not numbers)):
            best = len(named), line
        elif numbers and filled > 2 and (best[1] or _is_number(cells[-1])):
            break  # the data has begun
        widest = max(widest, filled)
    return best


def read(blocks: Iterator[pl.DataFrame], table: Table, kind: Kind, options: ImportOptions) -> Table:
    """Fills the table from frames of `SCHEMA`. The first of them settles the header and the number of columns."""
    first = next(blocks, pl.DataFrame(schema=SCHEMA))
    if not (rows := sample(first)):
        raise Invalid("the file is empty")
    start, table.has_header = _start(rows, kind, options)
    below = [cells for line, cells in rows.items() if line >= start]
    header = below[0] if table.has_header else [f"column_{at + 1}" for at in range(usual_width(below)[0])]
    if table.separator == " " and header[0] == "#" and len(header) > usual_width(below[1:])[0]:
        header = header[1:]  # it is written as a comment
    table.add_columns(header)
    if above := len(rows) - len(below):
        table.notes.append(f"The table starts at {table.unit} {start}; passed over the {above} above it")
    open_ended = not table.has_header and kind == "items" and len(header) == 3 and _mostly_numbers(below, 1)
    first = first.filter(pl.col(LINE) >= start + table.has_header)
    for block in itertools.chain([first], blocks):
        for part in block.iter_slices(CHUNK_CELLS // len(header)) if block.height else [block]:
            table.chunks.append(_columns(part, table, open_ended))
    return table


def _start(rows: dict[int, Row], kind: Kind, options: ImportOptions) -> tuple[int, bool]:
    """The line at which the table starts, and whether that is a header."""
    named, line = find_header(rows, kind, options)
    tabular = (at for at, cells in rows.items() if sum(map(bool, cells)) > 1 and not cells[0].startswith(("# ", "%")))
    top = next(tabular, min(rows))
    if options.header is False:
        return top, False
    if line and (named > 1 or line >= top):
        return line, True
    cells, rest = rows[top], [row for at, row in rows.items() if at > top]
    check_width(len(cells))
    wordy = not (any(map(_is_number, cells)) or re.search(r"\d", cells[0]))
    if options.header or (wordy and any(_mostly_numbers(rest, column) for column in range(len(cells)))):
        return top, True
    if options.columns or not wordy or kind in LOGS:
        return top, False
    raise Invalid(
        f"cannot tell whether line {top} ({', '.join(cells)[:200]}) names the columns; pass --no-header if it is data,"
        f" or else name the id's column, as in --columns {names.REQUIRED[kind][0]}={cells[0][:60]}"
    )


def _is_number(cell: str) -> bool:
    return len(cell) < 40 and bool(_NUMBER.fullmatch(cell))


def _mostly_numbers(rows: Sequence[Row], column: int) -> bool:
    return 2 * sum(_is_number(cells[column]) for cells in rows if column < len(cells)) > len(rows)


def _columns(block: pl.DataFrame, table: Table, open_ended: bool) -> pl.DataFrame:
    """Spreads the cells over the columns, and drops empty rows and repeats of the header.

    If `open_ended`, the last column takes all further cells: Netflix's list of films does not quote its titles.
    """
    width, cells, fault = len(table.columns), pl.col(CELLS), pl.col(FAULT)
    values = {column.key: cells.list.get(column.position, null_on_oob=True) for column in table.columns}
    count = cells.list.len()
    if open_ended:
        values[table.columns[-1].key] = cells.list.slice(width - 1).list.join(table.separator or "")
    elif block.select((count > width).any()).item():
        surplus = cells.list.slice(width).list.join("").str.strip_chars() != ""
        fault = fault.fill_null(pl.when(surplus).then(pl.format(f"has {{}} cells, where the table has {width}", count)))
    if width > 1:
        lone = (count == 1) & (cells.list.first().str.strip_chars() != "")
        fault = fault.fill_null(pl.when(lone).then(pl.lit(f"has one cell, where the table has {width}")))
    frame = block.select(LINE, fault, **{key: value.str.strip_chars() for key, value in values.items()})
    empty = pl.all_horizontal(pl.col(*values).fill_null("") == "") & pl.col(FAULT).is_null()
    header_again = pl.all_horizontal(column.cell.eq_missing(column.name) for column in table.columns)
    return frame.filter(~empty & ~header_again)
