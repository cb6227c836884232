"""The learned part of the score: a small network from a candidate's signals to its log chance of being picked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from penchant_models.data import Floats
from penchant_models.data.arrays import read_only
from penchant_models.kernels.network import Weights, forward
from penchant_models.kernels.signals import AFFINITY, SIGNALS

LEAST, GREATEST, LINEAR = range(3)  # the rows of `inputs`
UNBOUNDED = 1e3
# A chance grows about as this power of the affinity. Scores are that root of it, which leaves room for boosts.
SHARPNESS = 1.5
# A sudden hit's chance is at least its surge times one of these: the first unless the network has learned from hits.
BLIND_SURGE, LEARNED_SURGE = 2.0, 0.25
USUAL_LEVEL = -7.5  # the default network's logit in tenth place, until training has measured it
_NO_UNITS = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class Network:
    """`kernels.network.Weights` describes the arrays."""

    inputs: Floats
    hidden: Floats
    outputs: Floats
    terms: Floats

    @classmethod
    def default(cls, liking: float = 0.7, matching: float = 1.0) -> Self:
        """The affinity alone. It serves when there is too little to learn from, and learning is drawn towards it."""
        inputs = np.zeros((3, SIGNALS), np.float32)
        inputs[LEAST], inputs[GREATEST], inputs[LINEAR, AFFINITY] = -UNBOUNDED, UNBOUNDED, SHARPNESS
        no_units = np.zeros((SIGNALS, 0), np.float32), np.zeros((2, 0), np.float32)
        return cls(
            inputs,
            *no_units,
            np.array([1, SHARPNESS * liking, SHARPNESS * matching, BLIND_SURGE, USUAL_LEVEL], np.float32),
        )

    def logits(self, signals: Floats, terms: Floats, units: Floats = _NO_UNITS) -> Floats:
        return forward(signals, terms, self.weights, units)

    @cached_property
    def weights(self) -> Weights:
        return Weights._make(map(read_only, (self.inputs, self.hidden, self.outputs, self.terms)))
