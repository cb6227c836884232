"""Random draws that depend only on a seed and on the item, so that every page and every process makes the same."""

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.kernels.hashing import mixed
from penchant_models.kernels.jit import kernel


@kernel
def race(weights: Floats, keys: Indices, seed: int) -> None:
    """Divides each weight by an exponential draw.

    Their falling order is then a weighted sample without replacement (Efraimidis and Spirakis 2006).
    """
    for at, key in enumerate(keys):
        if weights[at]:
            draw = mixed(mixed(mixed(mixed(0, seed), key), 1), 2)
            weights[at] /= -np.log(np.float32((draw >> 8) + 0.5) * np.float32(2.0**-23)) + np.float32(1e-7)
