"""Runs the sequence model for one user."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats
from penchant_models.kernels.affinity import Factors, pool, products
from penchant_models.kernels.algebra import add, assign, clear, dot, exponential, normalise
from penchant_models.kernels.history import PLAIN_VIEWS, Profile
from penchant_models.kernels.jit import kernel
from penchant_models.kernels.simd import LANES, aligned_empty, broadcast, load, store, total

POOLS = len(PLAIN_VIEWS)
SCANNED = 8192  # of the most picked items, all of which are scored for each list: more finds rarer ones, and is slower


class Sequences(NamedTuple):
    factors: Factors  # with the same vectors inward and outward, and the most picked items first
    biases: Floats
    first: Floats  # from the pools, and then from a constant 1, to the output and then to the hidden units
    second: Floats  # from the hidden units to the output


@kernel
def encode(profile: Profile, model: Sequences) -> tuple[Floats, Floats, float]:
    """The unit vector of each pool and then the output; the scanned items' chances of being next; their log normaliser.

    There are no chances for a history that has no item with a vector.
    """
    width, first = model.factors.inward.shape[1], model.first
    vectors, layer = aligned_empty(POOLS + 1, width), aligned_empty(1, first.shape[1])
    pool(profile, model.factors, vectors)
    clear(vectors, POOLS)
    if dot(vectors, 0, vectors, 0) == 0:
        return vectors, np.empty(0, np.float32), 0.0
    assign(layer, 0, first, POOLS * width, 1)
    for view in range(POOLS):
        normalise(vectors, view)
        for d in range(width):
            add(layer, 0, first, view * width + d, vectors[view, d])
    assign(vectors, POOLS, layer, 0, 1)
    for unit in range(len(model.second)):
        add(vectors, POOLS, model.second, unit, max(layer[0, width + unit], 0))

    scanned = min(len(model.biases), SCANNED)
    table = aligned_empty(1, scanned + LANES)
    chances, sums = table[0], broadcast(0)
    products(model.factors.outward, vectors, POOLS, chances[:scanned])
    for at in range(scanned + LANES):
        chances[at] = chances[at] + model.biases[at] if at < scanned else -60
    for d in range(0, scanned, LANES):
        store(table, 0, d, exponential(load(table, 0, d)))
        sums += load(table, 0, d)
    return vectors, chances[:scanned], np.log(np.float64(total(sums)))
