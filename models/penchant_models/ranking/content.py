"""The items' features, as unit vectors in which rare features count for more."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from penchant_models.data import Features, Floats, Indices
from penchant_models.features import Encoder
from penchant_models.kernels import affinity
from penchant_models.kernels.overlap import cosines
from penchant_models.ranking.table import Table


@dataclass(frozen=True)
class Content:
    encoder: Encoder
    rarity: Floats  # of each column: log(1 + items / items that have it)
    trained: Table
    added: Table

    @classmethod
    def fit(cls, features: Sequence[Features]) -> Self:
        encoder = Encoder.fit(features, least=2)
        matrix = encoder.matrix(features)
        holders = np.bincount(matrix.indices, minlength=len(encoder)).clip(1)
        rarity = np.log1p(len(features) / holders).astype(np.float32)
        return cls(encoder, rarity, _unit_rows(matrix, rarity), Table.empty(0))

    @classmethod
    def blank(cls, items: int) -> Self:
        return cls(Encoder(), np.empty(0, np.float32), Table.empty(items), Table.empty(0))

    def __bool__(self) -> bool:
        """Whether training saw any features."""
        return len(self.rarity) > 0

    def with_items(self, features: Sequence[Features]) -> Self:
        return replace(self, added=_unit_rows(self.encoder.matrix(features), self.rarity))

    def describes(self, item: int) -> bool:
        table, row = (self.trained, item) if item < len(self.trained) else (self.added, item - len(self.trained))
        return bool(item >= 0 and table.starts[row + 1] > table.starts[row])

    def match(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        """The cosine, from 0 to 1, of each target with the sum of the sources, weighted by their rows' sums."""
        return cosines(sources, weights, targets, *self.parts)

    @property
    def parts(self) -> tuple[affinity.Table, affinity.Table, int]:
        return self.trained.parts, self.added.parts, len(self.rarity)


def _unit_rows(matrix: csr_array, rarity: Floats) -> Table:
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    values = matrix.data * rarity[matrix.indices]
    values /= np.sqrt(np.bincount(rows, values**2)[rows]).clip(1e-12)
    return Table.of(csr_array((values, matrix.indices, matrix.indptr), matrix.shape))
