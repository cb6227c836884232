"""Compares items by their features, which are sparse rows of unit length."""

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.kernels.affinity import Table
from penchant_models.kernels.lanes import kernel


@kernel
def _row(trained: Table, added: Table, item: int) -> tuple[Indices, Floats]:
    count = len(trained[0]) - 1
    (starts, columns, values), row = (trained, item) if item < count else (added, item - count)
    return columns[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]]


@kernel
def cosines(sources: Indices, weights: Floats, targets: Indices, trained: Table, added: Table, width: int) -> Floats:
    """The cosine of each target with the weighted sum of the sources; 0 where either has no features."""
    profile, square = np.zeros(width, np.float32), 0.0
    for at, item in enumerate(sources):
        columns, values = _row(trained, added, item)
        for entry, column in enumerate(columns):
            amount = weights[at] * values[entry]
            square += amount * (2 * profile[column] + amount)
            profile[column] += amount
    found = np.zeros(len(targets), np.float32)
    if square > 0:
        for at, item in enumerate(targets):
            columns, values = _row(trained, added, item)
            for entry, column in enumerate(columns):
                found[at] += profile[column] * values[entry]
            found[at] = min(found[at] / np.sqrt(square), 1)
    return found
