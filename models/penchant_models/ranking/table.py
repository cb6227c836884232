"""A sparse matrix in the form that artifacts store and kernels read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from penchant_models.data import Floats, Indices, Longs, read_only


@dataclass(frozen=True)
class Table:
    starts: Longs
    columns: Indices
    values: Floats

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        columns, values = np.asarray(matrix.indices, np.int32), np.asarray(matrix.data, np.float32)
        return cls(matrix.indptr.astype(np.int64), columns, values)

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def parts(self) -> tuple[Longs, Indices, Floats]:
        """Read-only, as mapped arrays are, so that fresh and loaded tables share one compiled signature."""
        return read_only(self.starts), read_only(self.columns), read_only(self.values)
