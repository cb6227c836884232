"""Small hash tables with open addressing, for sparse vectors over far more keys than they hold."""

from penchant_models.data import Indices
from penchant_models.kernels.jit import inline


@inline
def mixed(state: int, value: int) -> int:
    """The next state of a 31-bit hash. Artifacts store terms that are made with it, so it must never change."""
    state = ((state ^ value) & 0x7FFFFFFF) * 0x9E3779B1
    return (state ^ (state >> 29)) & 0x7FFFFFFF


@inline
def table_size(least: int) -> int:
    size = 16
    while size < least:
        size *= 2
    return size


@inline
def slot_of(keys: Indices, key: int) -> int:
    """Where a positive key is, or else the empty slot (a 0) where it belongs. The length is a power of two."""
    last = len(keys) - 1
    at = (key * 0x9E3779B1 >> 12) & last
    while keys[at] != 0 and keys[at] != key:
        at = (at + 1) & last
    return at
