"""Turns a file's bytes into lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TextIO

from penchant import limits
from penchant.errors import Invalid, TooLarge

BLOCK = 2**21  # read at a time: more is quicker, and takes more memory


@contextmanager
def opened(raw: IO[bytes], encoding: str) -> Iterator[TextIO]:
    """The text from just past its byte-order mark, without translating line ends."""
    raw.seek(0)
    file = io.TextIOWrapper(raw, encoding, newline="")
    try:
        if file.read(1) != "\ufeff":
            file.seek(0)
        yield file
    except UnicodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20] if isinstance(error, UnicodeDecodeError) else b""
        raise Invalid(
            f"the file is not {encoding.upper()} text, as near {near!r}. Save it as UTF-8, or name its encoding:"
            " --encoding cp1252 for Western European text from Windows, cp1251 for Cyrillic, and so on"
        ) from None
    finally:
        file.detach()


def lines(file: TextIO) -> list[str]:
    """The next whole lines, about a block of them; none at the end of the file."""
    return io.StringIO(file.read(BLOCK) + line(file), newline="").readlines()


def line(file: TextIO) -> str:
    rest = file.readline(limits.LINE_BYTES)
    if len(rest) == limits.LINE_BYTES:
        raise TooLarge(f"a line is longer than the limit of {limits.LINE_BYTES // 2**20} MiB")
    return rest
