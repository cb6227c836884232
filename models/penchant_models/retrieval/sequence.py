"""The sequence model: learned item embeddings, in the manner of FPMC (Rendle et al. 2010).

The embeddings of a user's items are pooled under four fades, from all of them to the last alone. The pools are scaled
to unit length, and pass through a layer of ReLU units beside a linear map. The result's product with an item's
embedding, plus the item's bias, is the logit of that item being next.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.data.arrays import read_only
from penchant_models.kernels.embedding import POOLS, Sequences
from penchant_models.kernels.simd import LANES, aligned
from penchant_models.retrieval.item_item import factors_of


@dataclass(frozen=True)
class SequenceModel:
    items: Indices  # those that have an embedding, the most picked first
    embeddings: Floats
    biases: Floats
    first: Floats
    second: Floats

    @classmethod
    def none(cls) -> Self:
        table = np.zeros((POOLS * LANES + 1, LANES), np.float32)
        return cls(np.empty(0, np.int32), table[:0], np.empty(0, np.float32), table, table[:0])

    def renumbered(self, positions: Indices) -> Self:
        """`positions` has each item's new one, or −1."""
        kept = positions[self.items] >= 0
        embeddings = aligned(int(kept.sum()), self.embeddings.shape[1])
        embeddings[:] = self.embeddings[kept]
        return replace(self, items=positions[self.items[kept]], embeddings=embeddings, biases=self.biases[kept])

    def arrays(self, trained: int) -> Sequences:
        factors = factors_of(self.items, trained, self.embeddings, self.embeddings)
        return Sequences(factors, read_only(self.biases), read_only(self.first), read_only(self.second))
