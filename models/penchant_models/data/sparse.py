"""A sparse matrix in the form that artifacts store and kernels read."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import sparray

from penchant_models.data.arrays import Floats, Indices, Longs, read_only


class Csr(NamedTuple):
    """Compressed sparse rows: row r has the entries `starts[r]:starts[r + 1]` of `columns` and `values`."""

    starts: Longs
    columns: Indices
    values: Floats

    @classmethod
    def of(cls, matrix: sparray) -> Self:
        rows = matrix.tocsr()
        return cls(rows.indptr.astype(np.int64), np.asarray(rows.indices, np.int32), np.asarray(rows.data, np.float32))

    @classmethod
    def empty(cls, rows: int) -> Csr:
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)).frozen()

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    def frozen(self) -> Csr:
        """Read-only, as mapped arrays are, so that kernels compile once for fresh and loaded matrices."""
        return Csr(read_only(self.starts), read_only(self.columns), read_only(self.values))
