"""Compares items by their features, which are sparse rows of unit length."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Csr, Floats, Indices
from penchant_models.kernels.jit import inline, kernel


class FeatureRows(NamedTuple):
    trained: Csr
    added: Csr
    width: int


@inline
def _add(table: Csr, row: int, weight: float, profile: Floats) -> float:
    """Adds a weighted row to the profile, and gives the growth of its squared length."""
    starts, columns, values = table
    growth = 0.0
    for at in range(starts[row], starts[row + 1]):
        growth += weight * values[at] * (2 * profile[columns[at]] + weight * values[at])
        profile[columns[at]] += weight * values[at]
    return growth


@inline
def _dot(table: Csr, row: int, profile: Floats) -> float:
    starts, columns, values = table
    product = 0.0
    for at in range(starts[row], starts[row + 1]):
        product += profile[columns[at]] * values[at]
    return product


@kernel
def cosines(sources: Indices, weights: Floats, targets: Indices, features: FeatureRows) -> Floats:
    """The cosine of each target with the weighted sum of the sources, or 0. Empty if there are no features at all."""
    trained, added, width = features
    profile, found = np.zeros(width, np.float32), np.zeros(len(targets) if width else 0, np.float32)
    count, square = len(trained.starts) - 1, 0.0
    for at in range(len(sources) if width else 0):
        item, weight = sources[at], 0.0
        for channel in range(weights.shape[1]):
            weight += weights[at, channel]
        square += _add(trained, item, weight, profile) if item < count else _add(added, item - count, weight, profile)
    for at in range(len(targets) if square > 0 else 0):
        item = targets[at]
        product = _dot(trained, item, profile) if item < count else _dot(added, item - count, profile)
        found[at] = min(product / np.sqrt(square), 1)
    return found
