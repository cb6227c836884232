"""A spectral embedding of the graph of users and items, as in GF-CF (Shen et al. 2021).

Its cosines join items that no user has picked together yet, which is most pairs in a sparse log.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.kernels.affinity import Factors
from penchant_models.kernels.simd import LANES
from penchant_models.retrieval.item_item import factors_of


@dataclass(frozen=True)
class Spectral:
    items: Indices  # those that have a vector
    vectors: Floats  # of unit length

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.int32), np.zeros((0, LANES), np.float32))

    def factors(self, trained: int) -> Factors:
        return factors_of(self.items, trained, self.vectors, self.vectors)
