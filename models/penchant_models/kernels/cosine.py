"""Compares items by their content: TF-IDF terms and an embedding, which together make a vector of unit length."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.hashing import table_size
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.text import MOST_WEIGHT, WEIGHT_BITS

LONGEST_ROW = 256  # terms of an item that are kept: more compares long texts better, and more slowly
POOLED_TERMS = 1500  # that a pool of many items reads, from the heaviest of each: more is more exact, and slower
BUCKETS = 2**15  # of a pool, at most: more confuses fewer terms, and takes longer to clear
IN_LISTS, NOW = range(2)  # the rows of `ContentArrays.rows`


class ContentArrays(NamedTuple):
    """Content is stored in rows that never change, so that lists can be made while items are put.

    A trained item's first row has its own number. Lists go on using that row, if it has anything in it.
    """

    rows: Indices  # of each item: the row that lists use, and its newest one
    owners: Indices  # the item of each row
    users: Floats  # of each row, in training; with none, a row is new
    starts: Longs  # where each row's terms start, the heaviest first
    terms: Indices  # entries as in `kernels.text`, where MOST_WEIGHT stands for 1
    vectors: NDArray[np.int8]  # the embeddings
    scales: Floats  # what to multiply each by; 0 for a row that has none
    spans: Longs  # this and the next are `kernels.inverted_index`'s
    postings: Indices
    neighbours: Indices  # this and the next two are `kernels.borrowing`'s
    weights: Floats
    solved: NDArray[np.bool_]
    elders: Indices  # for each item: about how many items are plainly older
    counts: Longs  # two entries: how many items there have been, and the position of the newest


class Pool(NamedTuple):
    """A weighted sum of rows. The rare terms that share a bucket add up, which spares every look-up a branch."""

    terms: Indices  # one for each bucket in use
    weights: Floats  # of each bucket
    vector: Floats
    scale: float  # 1 / its length, or 0


@inline
def is_described(content: ContentArrays, row: int) -> bool:
    return bool(content.starts[row + 1] > content.starts[row] or content.scales[row] > 0)


@inline
def bucket_of(pool: Pool, term: int) -> int:
    return np.uintp(term & len(pool.weights) - 1)  # type: ignore[return-value]


@kernel
def pooled(content: ContentArrays, rows: Indices, weights: Floats) -> Pool:
    each, most, count, square = POOLED_TERMS // max(len(rows), 1) + 1, 0, 0, np.float32(0)
    for row in rows:
        most += min(content.starts[row + 1] - content.starts[row], each)
    sums, vector = (
        np.zeros(table_size(min(512 * most, BUCKETS)), np.float32),
        np.zeros(content.vectors.shape[1], np.float32),
    )
    pool = Pool(np.empty(most + 1, np.int32), sums, vector, 0.0)
    for row, weight in zip(rows, weights):  # noqa: B905
        start, unit = content.starts[row], weight * np.float32(1 / MOST_WEIGHT)
        for at in range(np.uintp(start), np.uintp(min(content.starts[row + 1], start + each))):
            term, value = content.terms[at] >> WEIGHT_BITS, unit * np.float32(content.terms[at] & MOST_WEIGHT)
            before = sums[bucket_of(pool, term)]
            pool.terms[count], sums[bucket_of(pool, term)] = term, before + value
            count, square = count + (before == 0), square + value * (before + before + value)
        scale = weight * content.scales[row]
        for d in range(len(vector) if scale else 0):
            vector[d] += scale * content.vectors[row, d]
    for d in range(len(vector)):
        square += vector[d] * vector[d]
    return Pool(pool.terms[:count], sums, vector, 1 / np.sqrt(np.float64(square)) if square > 0 else 0.0)


@inline
def embedding_product(pool: Pool, content: ContentArrays, row: int) -> float:
    product = np.float32(0)
    for d in range(len(pool.vector) if content.scales[row] else 0):
        product += pool.vector[d] * np.float32(content.vectors[row, d])
    return product * content.scales[row]  # type: ignore[no-any-return]


@inline
def cosine(pool: Pool, content: ContentArrays, row: int, most: int) -> float:
    """From 0 to 1, by the row's `most` heaviest terms and its embedding."""
    start, product = content.starts[row], np.float32(0)
    for at in range(np.uintp(start), np.uintp(min(content.starts[row + 1], start + most))):
        entry = content.terms[at]
        product += pool.weights[bucket_of(pool, entry >> WEIGHT_BITS)] * np.float32(entry & MOST_WEIGHT)
    return min(max((product / MOST_WEIGHT + embedding_product(pool, content, row)) * pool.scale, 0), 1)


@kernel
def cosines(content: ContentArrays, items: Indices, others: Indices) -> Floats:
    """Of each of the others with the sum of the items, all as they are now."""
    pool = pooled(content, content.rows[NOW][items], np.ones(len(items), np.float32))
    found = np.zeros(len(others), np.float32)
    for at in range(len(others) if pool.scale else 0):
        found[at] = cosine(pool, content, content.rows[NOW, others[at]], LONGEST_ROW)
    return found
