"""Unpacks a file, tells its format from its content, and reads it into a table."""

import errno
import gzip
import json
import lzma
import os
import tempfile
import zipfile
import zlib
from typing import IO

import fastexcel
import polars as pl

from penchant import limits
from penchant.errors import Invalid
from penchant.files.formats import delimited, parquet, records, sheets, text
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


def read(file: IO[bytes], kind: Kind, options: ImportOptions, scratch: IO[bytes]) -> Table:
    size = file.seek(0, os.SEEK_END)
    packing = limits.PARQUET_PACKING if _magic(file) == _PARQUET else limits.PACKING
    most_bytes = min(limits.UNPACKED_BYTES, ALWAYS_UNPACKED + packing * size)
    with tempfile.TemporaryFile() as unpacked:
        try:
            file = _unpacked(file, unpacked, most_bytes)
            if (magic := _magic(file)) == _PARQUET:
                return parquet.read(file, Spool(scratch), most_bytes)
            if magic == _ZIP:
                return sheets.read(file, kind, options, Spool(scratch), min(most_bytes, limits.SHEET_BYTES))
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # the disk's fault
                raise
            cause = str(error).partition("\n")[0]
            raise Invalid(f"the file cannot be read, and may be damaged or cut short: {cause}") from None
        if magic in _OTHER_FORMATS:
            raise Invalid(f"the file is {_OTHER_FORMATS[magic]}; save the table as xlsx or CSV")
        # The standard library's reading of a byte-order mark: UTF-16 or UTF-32 if it says so, and otherwise UTF-8.
        return _read_text(file, options.encoding or json.detect_encoding(magic), kind, options, Spool(scratch))


def _magic(file: IO[bytes]) -> bytes:
    file.seek(0)
    magic = file.read(4)
    file.seek(0)
    return magic


def _unpacked(file: IO[bytes], target: IO[bytes], most_bytes: int) -> IO[bytes]:
    """Unpacks a gzip file, or a zip archive of one file, to `target`. Returns any other file as it is."""
    if _magic(file).startswith(_GZIP):
        return _copy(gzip.GzipFile(fileobj=file, mode="rb"), target, most_bytes)
    if _magic(file) != _ZIP:
        return file
    with zipfile.ZipFile(file) as archive:
        members = [one for one in archive.infolist() if not one.is_dir() and not one.filename.startswith("__MACOSX")]
        if any(member.flag_bits & 1 for member in members):
            raise Invalid("the archive is protected by a password")
        return _copy(archive.open(members[0]), target, most_bytes) if len(members) == 1 else file


def _copy(packed: IO[bytes] | gzip.GzipFile, target: IO[bytes], most_bytes: int) -> IO[bytes]:
    with packed:
        while block := packed.read(text.BLOCK):
            check_size(target.tell() + len(block), most_bytes)
            target.write(block)
    target.flush()
    return target


def _read_text(raw: IO[bytes], encoding: str, kind: Kind, options: ImportOptions, chunks: Spool) -> Table:
    with text.opened(raw, encoding) as file:
        head = file.read(HEAD_SIZE) + text.line(file)
    if 4 * head.count("\0") > len(head):
        raise Invalid("the file is not text, or is UTF-16 without a byte-order mark; if so, pass --encoding utf-16-le")
    with text.opened(raw, encoding) as file:
        is_json = records.is_json(head)
        table = records.read_json(file, head, chunks) if is_json else delimited.read(file, head, kind, options, chunks)
    table.format += f" ({encoding.upper().removesuffix('-SIG')})"
    return table
