"""Fits the spectral embedding: a randomised SVD (Halko et al. 2011) of the users × items matrix.

Each entry is divided by the square roots of its user's and its item's counts, so that popularity shapes no direction.
"""

import numpy as np
from scipy import linalg, sparse

from penchant_models.data import Actions, Floats, Indices
from penchant_models.kernels.simd import aligned
from penchant_models.parallel import PartitionedActions
from penchant_models.retrieval.history import ActionTypes, distinct
from penchant_models.retrieval.spectral import Spectral

RANK, SPARE = 64, 16  # dimensions that are kept, and further ones that make those converge sooner
PASSES = 3  # over the actions: more is closer to the exact SVD
MOST_ITEMS = 50_000  # with a vector: more covers a longer tail, in more memory
USERS_AT_ONCE = 20_000  # which bounds the memory of a pass


def fit_spectral(actions: PartitionedActions, counts: Floats, types: ActionTypes) -> Spectral:
    """`counts` are each item's users."""
    items = np.argsort(-counts, kind="stable")[: min(MOST_ITEMS, np.count_nonzero(counts))].astype(np.int32)
    if len(items) <= RANK + SPARE:  # all their pairs are in the item-item weights
        return Spectral.none()
    matrices = actions.parts.persist(_normalised, items, counts, types)
    product = np.random.default_rng(0).standard_normal((len(items), RANK + SPARE), np.float32)
    for _ in range(PASSES):
        basis = linalg.qr(product, mode="economic")[0]
        product = np.sum(matrices.compute(_gram_times, basis), axis=0)
    squares, rotation = linalg.eigh(basis.T @ product, subset_by_index=(SPARE, RANK + SPARE - 1))
    vectors = aligned(len(items), RANK)
    vectors[:] = product @ (rotation / np.sqrt(squares.clip(1e-4)))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-9)
    return Spectral(items, vectors)


def _normalised(actions: Actions, items: Indices, counts: Floats, types: ActionTypes) -> list[sparse.csr_array]:
    columns = np.full(len(counts), -1, np.int32)
    columns[items] = np.arange(len(items))
    kept = actions.where(distinct(actions) & types.interest(actions) & (columns[actions.items] >= 0))

    def block(own: Actions) -> sparse.csr_array:
        lengths = np.diff(own.offsets)
        values = ((lengths + 1).repeat(lengths) * (counts[own.items] + 3)) ** -0.5
        return sparse.csr_array((values, columns[own.items], own.offsets), (own.n_users, len(items)), np.float32)

    starts = range(0, kept.n_users, USERS_AT_ONCE)
    return [block(kept.of_users(start, min(start + USERS_AT_ONCE, kept.n_users))) for start in starts]


def _gram_times(blocks: list[sparse.csr_array], basis: Floats) -> Floats:
    basis = np.ascontiguousarray(basis)
    return sum((block.T @ (block @ basis) for block in blocks), np.zeros_like(basis))
