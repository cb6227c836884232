"""Tells a file's format from its content, and reads it into a table."""

import errno
import lzma
import zipfile
import zlib
from pathlib import Path

import fastexcel
import polars as pl

from penchant import limits
from penchant.errors import Invalid
from penchant.files.formats import delimited, packing, records, sheets, text
from penchant.files.spool import Spool
from penchant.files.table import Table
from penchant.schemas.files import ImportOptions, Kind

_OTHER_FORMATS = {b"\xd0\xcf\x11\xe0": "an xls or password-protected workbook", b"%PDF": "a PDF document"}
_DAMAGE = (
    *(OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, UnicodeError),
    *(fastexcel.FastExcelError, pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


def read(path: Path, kind: Kind, options: ImportOptions, scratch: Path) -> Table:
    most = packing.most_bytes(path)
    try:
        path = packing.unpacked(path, scratch / "unpacked", most)
        magic = packing.magic_of(path)
        if magic == packing.PARQUET:
            return records.read_parquet(path, Spool(scratch), most)
        if magic == packing.ZIP:
            return sheets.read(path, kind, options, Spool(scratch), min(most, limits.SHEET_BYTES))
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # the disk's fault, not the file's
            raise
        cause = str(error).partition("\n")[0]
        raise Invalid(f"the file cannot be read, and may be damaged or cut short: {cause}") from None
    if magic in _OTHER_FORMATS:
        raise Invalid(f"the file is {_OTHER_FORMATS[magic]}; save the table as xlsx or CSV")
    return _read_text(path, kind, options, Spool(scratch))


def _read_text(path: Path, kind: Kind, options: ImportOptions, chunks: Spool) -> Table:
    encoding, notes = (options.encoding, []) if options.encoding else text.encoding_of(path)
    with text.opened(path, encoding) as file:
        head = file.read(delimited.SAMPLE_SIZE)
    if 4 * head.count("\0") > len(head):
        raise Invalid("the file is not text, or is UTF-16 without a byte-order mark; if so, pass --encoding utf-16-le")
    with text.opened(path, encoding) as file:
        if records.is_json(head):
            table = records.read_json(file, head, chunks)
        else:
            table = delimited.read(file, head, kind, options, chunks)
    table.format += f" ({encoding})"
    table.notes += notes
    return table
