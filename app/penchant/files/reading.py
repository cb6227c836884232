"""Tells a file's format from its content, unpacks it within the limits, and reads it into a table."""

import errno
import gzip
import lzma
import zipfile
import zlib
from pathlib import Path
from typing import IO

import fastexcel
import polars as pl

from penchant import limits
from penchant.errors import Invalid
from penchant.files import delimited, grid, records, sheets, text
from penchant.files.spool import Spool
from penchant.files.table import Table, check_size
from penchant.schemas.files import ImportOptions, Kind

ALWAYS_UNPACKED = 32 * 2**20
_OTHER_FORMATS = {b"\xd0\xcf\x11\xe0": "an xls or password-protected workbook", b"%PDF": "a PDF document"}
_DAMAGE = (
    *(OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, UnicodeError),
    *(fastexcel.FastExcelError, pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


def read(path: Path, kind: Kind, options: ImportOptions, scratch: Path) -> Table:
    packing = limits.PARQUET_PACKING if _magic(path) == b"PAR1" else limits.PACKING
    most = min(limits.UNPACKED_BYTES, ALWAYS_UNPACKED + packing * path.stat().st_size)
    try:
        path = _unpacked(path, scratch / "unpacked", most)
        magic = _magic(path)
        if magic == b"PAR1":
            return records.read_parquet(path, Table("Parquet", [], Spool(scratch), "row", typed=True), most)
        if magic == b"PK\3\4":
            return _read_workbook(path, kind, options, scratch, min(most, limits.SHEET_BYTES))
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # the disk's fault, not the file's
            raise
        raise Invalid(
            f"the file cannot be read, and may be damaged or cut short: {str(error).partition(chr(10))[0]}"
        ) from None
    if magic in _OTHER_FORMATS:
        raise Invalid(f"the file is {_OTHER_FORMATS[magic]}; save the table as xlsx or CSV")
    return _read_text(path, kind, options, scratch)


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _unpacked(path: Path, target: Path, most: int) -> Path:
    """The content of a gzip file or of a zip archive of one file. Any other file is its own content."""
    magic = _magic(path)
    if magic.startswith(b"\x1f\x8b"):
        with gzip.open(path) as packed:
            return _copy(packed, target, most)
    if magic != b"PK\3\4":
        return path
    with zipfile.ZipFile(path) as archive:
        members = [one for one in archive.infolist() if not one.is_dir() and not one.filename.startswith("__MACOSX")]
        if any(member.flag_bits & 1 for member in members):
            raise Invalid("the archive is protected by a password")
        if len(members) != 1:
            return path
        with archive.open(members[0]) as member:
            return _copy(member, target, most)


def _copy(packed: IO[bytes] | gzip.GzipFile, target: Path, most: int) -> Path:
    with target.open("wb") as file:
        while block := packed.read(text.BLOCK):
            check_size(file.tell() + len(block), most)
            file.write(block)
    return target


def _read_workbook(path: Path, kind: Kind, options: ImportOptions, scratch: Path, most: int) -> Table:
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise Invalid("the file is neither xlsx nor an archive of one file; unpack it, or save it as xlsx or CSV")
        check_size(sum(member.file_size for member in archive.infolist()), most)
        sheets.check_extent(archive)
    name, block = sheets.block(path, kind, options)
    return grid.read(iter([block]), Table(f"xlsx (sheet {name})", [], Spool(scratch), "row"), kind, options)


def _read_text(path: Path, kind: Kind, options: ImportOptions, scratch: Path) -> Table:
    encoding = options.encoding or text.encoding_of(path)
    with text.opened(path, encoding) as file:
        head = file.read(delimited.SAMPLE_SIZE)
    if 4 * head.count("\0") > len(head):
        raise Invalid("the file is not text, or is UTF-16 without a byte-order mark; if so, pass --encoding utf-16-le")
    with text.opened(path, encoding) as file:
        if text.is_json(head):
            return records.read_json(file, head, Table(f" ({encoding})", [], Spool(scratch), typed=True))
        lines = head.splitlines()[: 2 * grid.SAMPLE_ROWS]
        separator = delimited.separator_of(lines, kind, options)
        described = f"text with {delimited.SEPARATORS[separator]} ({encoding})"
        table = Table(described, [], Spool(scratch), separator=separator)
        return grid.read(delimited.blocks(file, separator, delimited.has_sections(lines)), table, kind, options)
