"""Turns a file's bytes into lines."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import charset_normalizer

from penchant import limits
from penchant.errors import Invalid, TooLarge

BLOCK = 2**21  # read at a time: more is quicker, and takes more memory
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
_UNREADABLE = "if it is text, name its encoding with --encoding"


def encoding_of(path: Path) -> tuple[str, list[str]]:
    """The encoding of the first block that is not ASCII, which may come late in the file; and notes for the summary."""
    with path.open("rb") as file:
        while (sample := file.read(BLOCK)) and sample.isascii():
            pass
        if b"\0" not in sample[:100]:  # complete the last character; in UTF-16 the block's even size does that
            sample += file.readline(limits.LINE_BYTES)
    if not (match := charset_normalizer.from_bytes(sample, cp_isolation=list(_ENCODINGS)).best()):
        raise Invalid(f"the file is not CSV, JSON, Parquet or xlsx in a usual encoding; {_UNREADABLE}")
    # Any other one-byte encoding can pass for Windows-1252, and only a person can tell.
    word = re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", str(match)) if match.encoding == "cp1252" else None
    advice = "if that is garbled, import it again with --encoding"
    return _ENCODINGS[match.encoding], [f"As Windows-1252 the file has {word[0]!r}; {advice}"] if word else []


@contextmanager
def opened(path: Path, encoding: str) -> Iterator[TextIO]:
    """Opens the file past its byte-order mark, without translating line ends."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except UnicodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20] if isinstance(error, UnicodeDecodeError) else b""
        raise Invalid(f"the file is not {encoding} throughout, as near {near!r}; {_UNREADABLE}") from None


def lines(file: TextIO) -> list[str]:
    """The next whole lines, about a block of them; none at the end of the file."""
    return io.StringIO(file.read(BLOCK) + line(file), newline="").readlines()


def line(file: TextIO) -> str:
    rest = file.readline(limits.LINE_BYTES)
    if len(rest) == limits.LINE_BYTES:
        raise TooLarge(f"a line is longer than the limit of {limits.LINE_BYTES // 2**20} MiB")
    return rest
