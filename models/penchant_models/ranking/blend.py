"""The blend weights: how much each of the ranker's signals counts. A training run learns them on validation."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from penchant_models.config import Frozen
from penchant_models.data import Floats
from penchant_models.kernels.affinity import CHANNELS, MATRICES
from penchant_models.kernels.history import SPANS, VIEWS

Doubles = NDArray[np.floating[Any]]

SIGNALS = CHANNELS * VIEWS + 1  # every channel under every view of the history, then popularity
KINDS = ("regression", "together", "after", "before", "low_rank", "popularity")
TRAIT_NAMES = ("ratings", "trend", "heavy_raters")
TRAITS = len(TRAIT_NAMES)
USUAL_LENGTH = 20  # the length of history for which the default weights are stated

_CHANNEL_SIZES = [1.0] * MATRICES + [0.2] * (CHANNELS - MATRICES)
_VIEW_SIZES = np.repeat(1 / np.minimum(SPANS, USUAL_LENGTH), VIEWS // len(SPANS))


class Blend(Frozen):
    """The defaults serve when there is too little data to learn from, and are what learning is drawn towards."""

    levels: list[float] = Field(
        [*np.log(np.outer(_CHANNEL_SIZES, _VIEW_SIZES)).ravel().tolist(), 1.0],
        description="The log weight of each signal for a history of the usual length",
    )
    slopes: list[float] = Field(
        [0.0] * (SIGNALS - 1) + [-0.5], description="How each level changes with the log of the history's length"
    )
    traits: list[float] = Field([0.0] * TRAITS, description="An item's log appeal for each unit of its traits")
    liking: float = Field(0.7, ge=0, description="The exponent of P(likes)")
    matching: float = Field(1.0, ge=0, description="The log of what a full match of features multiplies a score by")

    def summary(self) -> dict[str, float]:
        """For a report: the share of each kind of signal for a history of the usual length, and the exponents."""
        masses = np.exp(self.levels) / np.append(np.tile(_VIEW_SIZES, CHANNELS), 1)
        kinds = np.add.reduceat(masses, [*range(0, (MATRICES + 1) * VIEWS, VIEWS), SIGNALS - 1]) / masses.sum()
        values = *kinds.round(4).tolist(), *self.traits, self.liking, self.matching
        return dict(zip((*KINDS, *TRAIT_NAMES, "liking", "matching"), values, strict=True))


def log_length(length: ArrayLike) -> Doubles:
    return np.log(np.add(length, 1) / USUAL_LENGTH)


def shares(levels: Doubles, slopes: Doubles, log_lengths: Doubles) -> Floats:
    weights = np.exp(levels + slopes * log_lengths[..., None])
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), np.float32)
