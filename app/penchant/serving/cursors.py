"""A list's cursor holds the keys of the items shown so far, so no version, edit or action can bring one back."""

import base64
import zlib
from array import array
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from penchant import limits
from penchant.errors import Invalid
from penchant_models.data import Indices


def encode(keys: Iterable[int]) -> str:
    """The gaps between the sorted keys, compressed. zlib's checksum tells a cursor that was cut short or mistyped."""
    packer = zlib.compressobj(wbits=9, memLevel=1)  # a larger window takes longer to set up than to use
    gaps = array("i", [after - before for before, after in pairwise([0, *sorted(keys)])])
    return base64.urlsafe_b64encode(packer.compress(gaps) + packer.flush()).rstrip(b"=").decode()


def decode(cursor: str | None) -> Indices:
    if not cursor:
        return np.empty(0, np.int32)
    try:
        unpacker = zlib.decompressobj()
        gaps = np.frombuffer(
            unpacker.decompress(base64.urlsafe_b64decode(cursor + "=="), 4 * limits.CURSOR_DEPTH + 4), np.int32
        )
        if unpacker.eof and gaps.min() >= 0 and gaps.sum() < 2**31:
            return gaps.cumsum(dtype=np.int32)
    except ValueError, zlib.error:
        pass
    raise Invalid("cursor: it is not the `next_cursor` of a list")
