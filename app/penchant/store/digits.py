"""Parses the comma-separated numbers that `histories` gets from SQL, several times as fast as NumPy does."""

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Longs
from penchant_models.kernels.jit import kernel

COMMA, MINUS, ZERO = b",-0"


def whole_numbers(text: str) -> Longs:
    """Of text such as "3,-1,20", which is trusted to have that form."""
    numbers = np.empty(text.count(",") + 1 if text else 0, np.int64)
    if text:
        _read(np.frombuffer(text.encode(), np.uint8), numbers)
    return numbers


@kernel
def _read(text: NDArray[np.uint8], numbers: Longs) -> None:
    at, number, sign = 0, np.int64(0), 1
    for code in text:
        if code == COMMA:
            numbers[at] = sign * number
            at, number, sign = at + 1, np.int64(0), 1
        elif code == MINUS:
            sign = -1
        else:
            number = 10 * number + np.int64(code) - ZERO
    numbers[at] = sign * number
