"""The items' features, as TF-IDF vectors of unit length: rare features count for more."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from penchant_models.data import Csr, Features, Floats, Indices
from penchant_models.data.arrays import row_numbers
from penchant_models.data.features import Encoder
from penchant_models.kernels.cosine import FeatureRows, cosines


@dataclass(frozen=True)
class Content:
    encoder: Encoder
    idf: Floats  # of each column: log(1 + items / items that have it)
    trained: Csr
    added: Csr

    @classmethod
    def fit(cls, features: Sequence[Features]) -> Self:
        encoder = Encoder.fit(features, least=2)
        matrix = encoder.matrix(features)
        holders = np.bincount(matrix.indices, minlength=len(encoder)).clip(1)
        idf = np.log1p(len(features) / holders).astype(np.float32)
        return cls(encoder, idf, _unit_rows(matrix, idf), Csr.empty(0))

    @classmethod
    def blank(cls, items: int) -> Self:
        return cls(Encoder(), np.empty(0, np.float32), Csr.empty(items), Csr.empty(0))

    def __bool__(self) -> bool:
        """Whether training saw any features."""
        return len(self.idf) > 0

    def with_items(self, features: Sequence[Features]) -> Self:
        return replace(self, added=_unit_rows(self.encoder.matrix(features), self.idf))

    def describes(self, item: int) -> bool:
        table, row = (self.trained, item) if item < self.trained.height else (self.added, item - self.trained.height)
        return bool(item >= 0 and table.starts[row + 1] > table.starts[row])

    def match(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        """The cosine, from 0 to 1, of each target with the sum of the sources, weighted by their rows' sums."""
        return cosines(sources, weights, targets, self.rows)

    @cached_property
    def rows(self) -> FeatureRows:
        return FeatureRows(self.trained, self.added, len(self.idf))


def _unit_rows(matrix: csr_array, idf: Floats) -> Csr:
    rows = row_numbers(matrix.indptr)
    values = matrix.data * idf[matrix.indices]
    values /= np.sqrt(np.bincount(rows, values**2)[rows]).clip(1e-12)
    return Csr.of(csr_array((values, matrix.indices, matrix.indptr), matrix.shape)).frozen()
