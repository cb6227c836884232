"""Names for the kinds of array, and helpers that any of them may need."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Longs = NDArray[np.int64]
Mask = NDArray[np.bool_]


def read_only[Number: np.generic](array: NDArray[Number]) -> NDArray[Number]:
    """A view that cannot be written to."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view


def grouped(keys: Indices, count: int) -> tuple[Longs, Indices]:
    """Offsets and an order that group entries by their keys, which are below `count`. A stable counting sort."""
    rows = np.arange(len(keys) + 1, dtype=np.int32)
    columns = csr_array((np.ones(len(keys), np.bool_), keys, rows), (len(keys), count)).tocsc()
    return columns.indptr.astype(np.int64), columns.indices.astype(np.int32, copy=False)


def row_numbers(offsets: Longs) -> Indices:
    """The row of each entry, where row r has the entries `offsets[r]:offsets[r + 1]`."""
    return np.arange(len(offsets) - 1, dtype=np.int32).repeat(np.diff(offsets))
