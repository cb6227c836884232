"""A table of weights that Adam moves."""

from numpy.typing import ArrayLike

from penchant_models.data import Floats
from penchant_models.kernels.learning import MEMORY, MOMENTUM, adam
from penchant_models.kernels.simd import aligned


class Parameter:
    """Its rows fill whole SIMD vectors. Each shard has a gradient of its own, and a step takes their sum."""

    def __init__(self, rows: int, width: int, start: ArrayLike = 0, shards: int = 1) -> None:
        self.values, self._moments = aligned(rows, width), aligned(2 * rows, width)
        self.values[:] = start
        self._gradients, self._steps = aligned(shards * rows, width), 0
        self.gradients: Floats = self._gradients.reshape(shards, rows, width)

    def step(self, rate: float, precision: float = 0.0) -> None:
        self._steps += 1
        unbiased = (1 - MEMORY**self._steps) ** 0.5 / (1 - MOMENTUM**self._steps)
        adam(self.values, self._moments, self._gradients, rate * unbiased, precision)
