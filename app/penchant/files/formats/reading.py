"""Unpacks a file, tells its format from its content, and reads it into a table."""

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
from penchant.files.formats import delimited, records, sheets, text
from penchant.files.table import Spool, Table, check_size
from penchant.schemas.files import ImportOptions, Kind

ALWAYS_UNPACKED = 32 * 2**20  # bytes: more lets small, repetitive files through, and lets a zip bomb take more disk
HEAD_SIZE = 2**16  # characters that settle the format and separator: more are surer, and slow every import
_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", b"PK\3\4", b"PAR1"
_OTHER_FORMATS = {b"\xd0\xcf\x11\xe0": "an xls or password-protected workbook", b"%PDF": "a PDF document"}
_DAMAGE = (
    *(OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, UnicodeError),
    *(fastexcel.FastExcelError, pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


def read(path: Path, kind: Kind, options: ImportOptions, scratch: Path) -> Table:
    packing = limits.PARQUET_PACKING if _magic(path) == _PARQUET else limits.PACKING
    most_bytes = min(limits.UNPACKED_BYTES, ALWAYS_UNPACKED + packing * path.stat().st_size)
    try:
        path = _unpacked(path, scratch / "unpacked", most_bytes)
        if (magic := _magic(path)) == _PARQUET:
            return records.read_parquet(path, Spool(scratch), most_bytes)
        if magic == _ZIP:
            return sheets.read(path, kind, options, Spool(scratch), min(most_bytes, limits.SHEET_BYTES))
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # the disk's fault, not the file's
            raise
        cause = str(error).partition("\n")[0]
        raise Invalid(f"the file cannot be read, and may be damaged or cut short: {cause}") from None
    if magic in _OTHER_FORMATS:
        raise Invalid(f"the file is {_OTHER_FORMATS[magic]}; save the table as xlsx or CSV")
    return _read_text(path, kind, options, Spool(scratch))


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _unpacked(path: Path, target: Path, most_bytes: int) -> Path:
    """Unpacks a gzip file, or a zip archive of one file, to `target`. Returns any other file as it is."""
    if _magic(path).startswith(_GZIP):
        return _copy(gzip.open(path), target, most_bytes)
    if _magic(path) != _ZIP:
        return path
    with zipfile.ZipFile(path) as archive:
        members = [one for one in archive.infolist() if not one.is_dir() and not one.filename.startswith("__MACOSX")]
        if any(member.flag_bits & 1 for member in members):
            raise Invalid("the archive is protected by a password")
        return _copy(archive.open(members[0]), target, most_bytes) if len(members) == 1 else path


def _copy(packed: IO[bytes] | gzip.GzipFile, target: Path, most_bytes: int) -> Path:
    with packed, target.open("wb") as file:
        while block := packed.read(text.BLOCK):
            check_size(file.tell() + len(block), most_bytes)
            file.write(block)
    return target


def _read_text(path: Path, kind: Kind, options: ImportOptions, chunks: Spool) -> Table:
    encoding, notes = (options.encoding, []) if options.encoding else text.encoding_of(path)
    with text.opened(path, encoding) as file:
        head = file.read(HEAD_SIZE)
    if 4 * head.count("\0") > len(head):
        raise Invalid("the file is not text, or is UTF-16 without a byte-order mark; if so, pass --encoding utf-16-le")
    with text.opened(path, encoding) as file:
        is_json = records.is_json(head)
        table = records.read_json(file, head, chunks) if is_json else delimited.read(file, head, kind, options, chunks)
    table.format += f" ({encoding})"
    table.notes += notes
    return table
