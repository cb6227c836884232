"""Fits the ranker's links."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from penchant_models import shards
from penchant_models.data import Dataset, Floats
from penchant_models.kernels.neighbours import gram_rows, regress
from penchant_models.ranker import Mix, Ranker

NEIGHBOURS = 150
BLOCK_ITEMS = 4096


def _prior(counts: ArrayLike) -> Floats:
    counts = np.asarray(counts, np.float32) + 1
    return np.asarray(0.01 * counts / counts.max(initial=1), np.float32)


def from_counts(counts: ArrayLike) -> Ranker:
    """A ranker that knows only how many ratings each item has."""
    prior = _prior(counts)
    return Ranker(np.zeros(len(prior) + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), prior, Mix())


def fit(data: Dataset, like: Ranker | None = None) -> Ranker:
    """Fits the links, and mixes them as `like` was tuned to."""
    ratings, size = data.ratings, len(data.items)
    ones = np.ones(len(ratings), np.float32)
    matrix = sparse.csr_array((ones, (ratings.users(), ratings.items)), (ratings.n_users, size))
    by_user, by_item = (
        (m.indptr.astype(np.int64), m.indices.astype(np.int32), m.data) for m in (matrix, matrix.tocsc())
    )
    counts = np.bincount(ratings.items, minlength=size).astype(np.float32)
    head = np.argsort(-counts, kind="stable")[:BLOCK_ITEMS]
    slots = np.full(size, -1, np.int32)
    slots[head] = np.arange(len(head))
    block = np.zeros((len(head), len(head)), np.float32)
    neighbours, products = np.zeros((size, NEIGHBOURS), np.int32), np.zeros((size, NEIGHBOURS), np.float32)
    damping, spans = 1 / np.sqrt(counts + 10), shards.split(by_item[0])
    shards.run(
        lambda s: gram_rows(s[0], by_item, by_user, damping, slots, block, neighbours[slice(*s)], products[slice(*s)]),
        spans,
    )
    diagonal = 200 + 1.4 * counts
    solved = np.concatenate(shards.run(lambda s: regress(*s, neighbours, products, diagonal, slots, block), spans))
    columns, places = np.nonzero(solved > 0)
    links = sparse.csr_array((solved[columns, places], (neighbours[columns, places], columns)), (size, size))
    settings = like.settings if like else Mix()
    return Ranker(links.indptr.astype(np.int64), links.indices.astype(np.int32), links.data, _prior(counts), settings)
