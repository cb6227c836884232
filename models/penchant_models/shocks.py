"""Gaussian noise for the rows of a table, which is the same however the table is divided among threads and hosts."""

import numpy as np
from scipy.special import ndtri

from penchant_models.data import Floats

Key = tuple[int, ...]  # names a random stream
Noise = tuple[Key, Floats] | None  # a stream, and the spread of each coordinate

_QUANTILES: Floats = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


def draw_normals(like: Floats, key: Key, first: int) -> Floats:
    """Standard normals for the rows of a padded table from `first` on.

    Each looks up 16 random bits. On sparse data NumPy's own generator would take a third of a sweep.
    """
    bits = np.random.PCG64(key).advance(first * like.shape[1] // 4).random_raw(like.size // 4)
    return _QUANTILES.take(np.asarray(bits).view(np.uint16), mode="wrap").reshape(like.shape)


def draw_shocks(like: Floats, noise: Noise, first: int = 0) -> Floats:
    """With no noise, there are no rows."""
    if noise is None:
        return like[:0]
    shocks = draw_normals(like, noise[0], first)
    shocks *= noise[1]
    return shocks
