"""Unpacks gzip and zip files, within the limits on what a file may grow to."""

import gzip
import zipfile
from pathlib import Path
from typing import IO

from penchant import limits
from penchant.errors import Invalid, TooLarge

ZIP, PARQUET = b"PK\3\4", b"PAR1"
ALWAYS_UNPACKED = 32 * 2**20
BLOCK = 2**21


def most_bytes(path: Path) -> int:
    packing = limits.PARQUET_PACKING if magic_of(path) == PARQUET else limits.PACKING
    return min(limits.UNPACKED_BYTES, ALWAYS_UNPACKED + packing * path.stat().st_size)


def check_size(size: int, most: int) -> None:
    if size > most:
        raise TooLarge(f"the file unpacks to more than its limit of {most // 2**20:,} MiB")


def magic_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def unpacked(path: Path, target: Path, most: int) -> Path:
    """The content of a gzip file or of a zip archive of one file. Any other file is its own content."""
    magic = magic_of(path)
    if magic.startswith(b"\x1f\x8b"):
        with gzip.open(path) as packed:
            return _copy(packed, target, most)
    if magic != ZIP:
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
        while block := packed.read(BLOCK):
            check_size(file.tell() + len(block), most)
            file.write(block)
    return target
