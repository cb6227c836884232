"""Keeps the largest of a stream of values."""

from penchant_models.data import Floats, Indices
from penchant_models.kernels.jit import inline


@inline
def replace_least(items: Indices, values: Floats, item: int, value: float) -> None:
    """Puts an item into a binary heap in place of the root, which holds the least value."""
    at, child = 0, 1
    while child < len(values):
        child += values[min(child + 1, len(values) - 1)] < values[child]
        if values[child] >= value:
            break
        items[at], values[at] = items[child], values[child]
        at, child = child, 2 * child + 1
    items[at], values[at] = item, value
