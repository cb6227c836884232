"""Reads xlsx workbooks."""

import re
import zipfile
from typing import IO

import fastexcel
import polars as pl

from penchant import limits
from penchant.errors import Invalid, TooLarge
from penchant.files import names
from penchant.files.formats import grid
from penchant.files.table import Spool, Table, check_size, check_width
from penchant.schemas.files import ImportOptions, Kind

_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)(\d{1,10})""")


def read(file: IO[bytes], kind: Kind, options: ImportOptions, chunks: Spool, most_bytes: int) -> Table:
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise Invalid("the file is neither xlsx nor an archive of one file; unpack it, or save it as xlsx or CSV")
        check_size(sum(member.file_size for member in archive.infolist()), most_bytes)
        _check_extent(archive)
    file.seek(0)
    workbook = fastexcel.read_excel(file.read())
    if options.sheet and options.sheet not in workbook.sheet_names:
        raise Invalid(f"--sheet: the workbook has {', '.join(workbook.sheet_names)}, and no {options.sheet!r}")
    name = options.sheet or _choose(workbook, kind, options)
    return grid.read(iter([_rows(workbook, name, None)]), Table(f"xlsx (sheet {name})", chunks, "row"), kind, options)


def _check_extent(workbook: zipfile.ZipFile) -> None:
    """A sheet is loaded as a full rectangle, so a tiny file with one far cell could take all the memory."""
    for member in workbook.infolist():
        columns, rows, tail = 0, 0, b""
        with workbook.open(member) as part:
            while block := part.read(2**22):
                if cells := _CELL.findall(tail + block):
                    columns = max(columns, *map(_column_number, {letters[:7] for letters, _ in cells}))
                    rows = max(rows, *map(int, {number for _, number in cells}))
                tail = block[-32:]
        if columns * rows > limits.SHEET_CELLS:
            fix = f"the limit is {limits.SHEET_CELLS:,} cells, so save it as CSV"
            raise TooLarge(f"a sheet spans {rows:,} rows and {columns:,} columns; {fix}")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _choose(workbook: fastexcel.ExcelReader, kind: Kind, options: ImportOptions) -> str:
    if len(workbook.sheet_names) == 1:
        return workbook.sheet_names[0]
    samples = {name: grid.sample(_rows(workbook, name, grid.SAMPLE_ROWS)) for name in workbook.sheet_names}
    filled, required = [name for name, rows in samples.items() if rows], len(names.REQUIRED[kind])
    fitting = [name for name in filled if grid.find_header(samples[name], kind, options)[0] >= required]
    likely = [name for name in filled if names.normalised(name) == kind] or fitting or filled or list(samples)[:1]
    if len(likely) > 1:
        raise Invalid(f"the sheets {', '.join(map(repr, likely))} could each hold the {kind}; name one with --sheet")
    return likely[0]


def _rows(workbook: fastexcel.ExcelReader, name: str, most: int | None) -> pl.DataFrame:
    sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, n_rows=most, dtypes="string").to_polars()
    if sheet.is_empty():
        return pl.DataFrame(schema=grid.SCHEMA)
    check_width(sheet.width)
    return grid.block_of(sheet.select(pl.concat_list(pl.all().fill_null(""))).to_series())
