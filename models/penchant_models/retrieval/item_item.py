"""Item-item weights: what an action on one item says about picking another.

REGRESSION is SLIM (Ning and Karypis 2011) on each item's nearest neighbours, and TOGETHER is item-kNN. AFTER, BEFORE
and NEXT are sequential rules. The low-rank term is PureSVD (Cremonesi et al. 2010), and the dense one is
EASE (Steck 2019). `fitting/ranker/` has their formulas.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from penchant_models.data import Csr, Floats, Indices
from penchant_models.data.arrays import read_only
from penchant_models.kernels.affinity import MATRICES, RANKS, Factors
from penchant_models.kernels.simd import LANES

EVEN_MIX = np.full(LANES, 1 / LANES, np.float32)


@dataclass(frozen=True)
class ItemItem:
    """Items × items matrices, none of them held densely. A typical row of each adds up to about 1.

    MATRICES of them are sparse and never negative. The low-rank one is `inward @ outward.T`. It and the dense one join
    only the most picked items, the head.
    """

    sparse: Csr
    mix: Floats  # how much each matrix counts in retrieval, under each view of the history
    head: Indices
    inward: Floats
    outward: Floats
    dense: Floats  # EASE among the head, or no rows

    @classmethod
    def none(cls, items: int) -> Self:
        factors = np.zeros((0, RANKS[-1]), np.float32)
        return cls(Csr.empty(MATRICES * items), EVEN_MIX, np.empty(0, np.int32), factors, factors, factors)

    @property
    def trained(self) -> int:
        return self.sparse.height // MATRICES

    @cached_property
    def low_rank(self) -> Factors:
        return factors_of(self.head, self.trained, self.inward, self.outward)

    def neighbours(self, sources: Indices, weights: Floats) -> csr_array:
        """A row for each source: the sum of its rows of the matrices, times its `weights`. An added item has none."""
        known = np.flatnonzero((sources >= 0) & (sources < self.trained))
        rows = (MATRICES * sources[known, None] + np.arange(MATRICES)).ravel()
        starts, lengths = self.sparse.starts[rows], self.sparse.starts[rows + 1] - self.sparse.starts[rows]
        entries = np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)
        values = self.sparse.values[entries] * weights[known].ravel().repeat(lengths)
        places = known.repeat(MATRICES).repeat(lengths), self.sparse.columns[entries]
        return csr_array((values, places), (len(sources), self.trained))


def factors_of(items: Indices, trained: int, inward: Floats, outward: Floats) -> Factors:
    rows = np.full(trained, -1, np.int32)
    rows[items] = np.arange(len(items))
    return Factors(read_only(items), rows, read_only(inward), read_only(outward))


def vectors(factors: Factors, items: Indices) -> Floats:
    """The items' outward vectors, and zeros for those that have none."""
    found = np.zeros((len(items), factors.outward.shape[1]), np.float32)
    known = np.flatnonzero((items >= 0) & (items < len(factors.rows)))
    known = known[factors.rows[items[known]] >= 0]
    found[known] = factors.outward[factors.rows[items[known]]]
    return found
