"""Gaussian noise for the rows of a table: the same, however the table is divided among threads and executors."""

import numpy as np
from scipy.special import ndtri

from penchant_models.data import Floats
from penchant_models.kernels import gibbs

Seed = tuple[int, ...]  # names a random stream
GaussianStream = tuple[Seed, Floats] | None  # a stream, and the spread of each coordinate

_QUANTILES: Floats = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


def draw_gaussians(like: Floats, noise: GaussianStream, first: int = 0) -> Floats:
    """Noise in the shape of `like`, which holds a table's rows from row `first` on. Empty if `noise` is None.

    Each value looks up 16 random bits. On sparse data NumPy's own generator would take a third of a sweep.
    """
    if noise is None:
        return like[:0]
    key, spreads = noise
    bits = np.random.PCG64(key).advance(first * like.shape[1] // 4).random_raw(like.size // 4)
    return gibbs.look_up(np.asarray(bits).view(np.uint16).reshape(like.shape), _QUANTILES, spreads)
