"""Item-item weights: what having rated one item says about picking another.

REGRESSION is SLIM (Ning and Karypis 2011) on each item's nearest neighbours, and TOGETHER is item-kNN. AFTER and BEFORE
are sequential rules. The low-rank term is PureSVD (Cremonesi et al. 2010). `fitting/ranker/` has their formulas.
"""

import threading
from dataclasses import dataclass
from typing import Self

import numpy as np

from penchant_models.data import Csr, Floats, Indices
from penchant_models.kernels.affinity import CHANNELS, MATRICES, RANKS, read_weights

REGRESSION, TOGETHER, AFTER, BEFORE = range(MATRICES)

_local = threading.local()


def scratch(size: int) -> Floats:
    """This thread's zeros, which the kernels borrow so that a request need not clear a whole catalogue."""
    if len(getattr(_local, "zeros", ())) <= size:
        _local.zeros = np.zeros(size + 1, np.float32)
    zeros: Floats = _local.zeros
    return zeros[:size]


@dataclass(frozen=True)
class ItemItem:
    """CHANNELS items × items matrices, none of them held densely. A typical row of each adds up to about 1.

    The first MATRICES are sparse and never negative. The others are `inward[:, :rank] @ outward[:rank]` for each of
    RANKS, and join only the most rated items, the head.
    """

    sparse: Csr
    head: Indices
    slots: Indices  # each trained item's place in the head, or −1
    inward: Floats
    outward: Floats

    @classmethod
    def none(cls, items: int) -> Self:
        factors = np.zeros((0, RANKS[-1]), np.float32)
        return cls(Csr.empty(MATRICES * items), np.empty(0, np.int32), np.full(items, -1, np.int32), factors, factors.T)

    def between(self, sources: Indices, targets: Indices) -> Floats:
        """CHANNELS × sources × targets, for distinct targets. Added items have no weights."""
        trained = len(self.slots)
        found = np.zeros((CHANNELS, len(sources), len(targets)), np.float32)
        read_weights(sources, targets, self.sparse, scratch(max(trained, targets.max(initial=0) + 1)), found)
        if len(self.head):
            inward, outward = self._factors(self.inward, sources), self._factors(self.outward.T, targets)
            for channel, rank in enumerate(RANKS, MATRICES):
                np.matmul(inward[:, :rank], outward[:, :rank].T, out=found[channel])
        return found

    def _factors(self, side: Floats, items: Indices) -> Floats:
        slots = self.slots.take(items, mode="clip")
        return side[slots] * ((slots >= 0) & (items < len(self.slots)))[:, None]
