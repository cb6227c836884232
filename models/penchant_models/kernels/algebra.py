"""Small dense algebra on padded rows, shared by the sampler and the fold-in.

A vector is named by a table and a row number, so that no array view is made in an inner loop.
"""

from typing import Any

import numpy as np
from llvmlite.binding import get_host_cpu_features

from penchant_models.data import Floats, Indices
from penchant_models.kernels.jit import inline
from penchant_models.kernels.simd import (
    LANES,
    bounded,
    broadcast,
    exponent,
    load,
    power_of_two,
    prefetch,
    store,
    total,
    truncated,
)

LOG_2 = float(np.log(2))
BATCH = 64  # rows gathered at a time: they stay in the first-level cache
AHEAD, CACHED = 16, 2**19  # prefetch this many rows ahead, in tables with more entries than a cache holds
TILE = 8 if get_host_cpu_features().get("avx512f") else 4  # narrower registers cannot hold eight rows' sums


@inline
def dot(left: Floats, i: int, right: Floats, j: int) -> float:
    """left[i] · right[j]"""
    sums = broadcast(0)
    for d in range(0, left.shape[1], LANES):
        sums += load(left, i, d) * load(right, j, d)
    return total(sums)  # type: ignore[no-any-return]


@inline
def assign(target: Floats, i: int, source: Floats, j: int, factor: float) -> None:
    """target[i] = factor × source[j]"""
    for d in range(0, target.shape[1], LANES):
        store(target, i, d, load(source, j, d) * factor)


@inline
def add(target: Floats, i: int, source: Floats, j: int, factor: float) -> None:
    """target[i] += factor × source[j]"""
    for d in range(0, target.shape[1], LANES):
        store(target, i, d, load(target, i, d) + load(source, j, d) * factor)


@inline
def normalise(table: Floats, i: int) -> None:
    """Scales table[i] to unit length, unless it is all zeros."""
    assign(table, i, table, i, 1 / np.sqrt(dot(table, i, table, i) + 1e-12))


@inline
def prefetch_ahead(table: Floats, rows: Indices, at: int) -> None:
    """Fetches the row that a loop over `rows` will need AHEAD turns after `at`, if the table outgrows the cache."""
    if table.size > CACHED and at + AHEAD < len(rows):
        for d in range(0, table.shape[1], LANES):
            prefetch(table, rows[at + AHEAD] * table.shape[1] + d)


@inline
def clear(target: Floats, i: int) -> None:
    """target[i] = 0"""
    for d in range(0, target.shape[1], LANES):
        store(target, i, d, 0)


@inline
def copy_item(target: Floats, row: int, vectors: Floats, added: Floats, item: int) -> None:
    """target[row] = the vector of a trained, added or unknown item."""
    if 0 <= item < len(vectors):
        assign(target, row, vectors, item, 1)
    else:
        assign(target, row, added, item - len(vectors) if item >= 0 else len(added) - 1, 1)


@inline
def _add_four(target: Floats, i: int, d: int, s0: Any, s1: Any, s2: Any, s3: Any) -> None:
    store(target, i, d, load(target, i, d) + s0)
    store(target, i + 1, d, load(target, i + 1, d) + s1)
    store(target, i + 2, d, load(target, i + 2, d) + s2)
    store(target, i + 3, d, load(target, i + 3, d) + s3)


@inline
def add_gram(gram: Floats, rows: Floats, count: int, upper: bool) -> None:
    """gram += Σ_j rows[j] rows[j]ᵀ over the first `count` rows, by tiles of TILE × 16 that stay in registers.

    With `upper`, tiles that lie wholly below the diagonal are left out.
    """
    width = gram.shape[1]
    for a in range(0, width, TILE):
        for d in range(a - a % LANES if upper else 0, width, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = broadcast(0)
            for j in range(count):
                row = load(rows, j, d)
                s0 += row * rows[j, np.uintp(a)]
                s1 += row * rows[j, np.uintp(a + 1)]
                s2 += row * rows[j, np.uintp(a + 2)]
                s3 += row * rows[j, np.uintp(a + 3)]
                if TILE == 8:
                    s4 += row * rows[j, np.uintp(a + 4)]
                    s5 += row * rows[j, np.uintp(a + 5)]
                    s6 += row * rows[j, np.uintp(a + 6)]
                    s7 += row * rows[j, np.uintp(a + 7)]
            _add_four(gram, a, d, s0, s1, s2, s3)
            if TILE == 8:
                _add_four(gram, a + 4, d, s4, s5, s6, s7)


@inline
def invert(matrix: Floats) -> None:
    """Inverts a positive definite matrix in place, by Gauss-Jordan elimination."""
    for pivot in range(len(matrix)):
        inverse = np.float32(1) / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        assign(matrix, pivot, matrix, pivot, inverse)
        for row in range(len(matrix)):
            if row != pivot:
                factor = matrix[row, pivot]
                add(matrix, row, matrix, pivot, -factor)
                matrix[row, pivot] = -factor * inverse


@inline
def logistic(x: Any) -> Any:
    """σ(x) in every lane, to about 1e-6: e⁻ˣ is the series of e^(−x/32), squared five times."""
    y = bounded(x, 20) * (-1 / 32)
    power = (((((y * (1 / 720) + 1 / 120) * y + 1 / 24) * y + 1 / 6) * y + 1 / 2) * y + 1) * y + 1
    for _ in range(5):
        power *= power
    return broadcast(1) / (power + 1)


@inline
def exponential(x: Any) -> Any:
    """eˣ in every lane, to about 1e-6, with x held within ±60: a power of two times the series of the rest."""
    x = bounded(x, 60)
    twos = truncated(x * (1 / LOG_2) + 100.5) - 100
    y = x - twos * LOG_2
    return (((((y * (1 / 120) + 1 / 24) * y + 1 / 6) * y + 1 / 2) * y + 1) * y + 1) * power_of_two(twos)


@inline
def logarithm(x: Any) -> Any:
    """log x in every lane, to about 1e-6, for positive x: its power of two, and the series of artanh for the rest."""
    twos = exponent(x * 2**0.5)
    rest = x * power_of_two(twos * -1)
    y = (rest - 1) / (rest + 1)
    return ((y * y * (2 / 5) + 2 / 3) * y * y + 2) * y + twos * LOG_2


@inline
def respond(scores: Any, floor: float, span: float, steepness: float) -> tuple[Any, Any]:
    """The standardised rating g(f) = floor + span σ(steepness f) in every lane, and its slope g'(f)."""
    share = logistic(scores * steepness)
    return share * span + floor, share * (broadcast(1) - share) * (span * steepness)
