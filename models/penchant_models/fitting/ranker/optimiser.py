"""A table of weights that Adam moves."""

from numpy.typing import ArrayLike

from penchant_models.data import Floats
from penchant_models.kernels.learning import MEMORY, MOMENTUM, adam
from penchant_models.kernels.simd import aligned

HEAD, TURNS = 4096, 8  # a smaller head and more turns make a large table quicker, and learn its rare rows later


class Parameter:
    """Its rows fill whole SIMD vectors. Each shard has a gradient of its own, and a step takes their sum."""

    def __init__(self, rows: int, width: int, start: ArrayLike = 0, shards: int = 1) -> None:
        self.values, self._moments = aligned(rows, width), aligned(2 * rows, width)
        self.values[:] = start
        self._gradients, self._steps = aligned(shards * rows, width), 0
        self.gradients: Floats = self._gradients.reshape(shards, rows, width)

    def step(self, rate: float, precision: float = 0.0) -> None:
        """Rows past HEAD take turns, with the gradients that have added up meanwhile.

        They are those of rare items, where Adam's step for one gradient falls with the root of how often there is one.
        Hence the larger rate.
        """
        rounds, turn = divmod(self._steps, TURNS)
        self._steps += 1
        head = min(HEAD, len(self.values))
        self._move((0, head), self._steps, rate, precision)
        if tail := len(self.values) - head:
            span = head + tail * turn // TURNS, head + tail * (turn + 1) // TURNS
            self._move(span, rounds + 1, rate * TURNS**0.5, precision * TURNS)

    def _move(self, span: tuple[int, int], steps: int, rate: float, precision: float) -> None:
        unbiased = (1 - MEMORY**steps) ** 0.5 / (1 - MOMENTUM**steps)
        adam(self.values, self._moments, self._gradients, span, rate * unbiased, precision)
