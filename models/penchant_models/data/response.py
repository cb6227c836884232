"""How ratings are standardised, and how a model's score explains them while it is fitted."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from penchant_models.config import Frozen
from penchant_models.data.arrays import Floats

LIKED_AT_MOST = 0.75  # of the way up the scale; without it, where nearly all ratings are high, good ones are not liked


class Moments(NamedTuple):
    """Of some ratings, at least one."""

    size: int
    low: float
    high: float
    mean: float
    variance: float

    @classmethod
    def of(cls, values: Floats) -> Self:
        mean = values.mean(dtype=np.float64)
        variance = np.square(values - np.float32(mean)).mean(dtype=np.float64)
        return cls(len(values), float(values.min()), float(values.max()), float(mean), float(variance))


class Response(Frozen):
    """How a model's score f explains the standardised rating z = (r − mean) / deviation while it is fitted.

    Either z ≈ f, or, if `logistic`, z ≈ floor + span σ(steepness f). That is PMF's t ≈ σ(f) for ratings mapped
    to [0, 1], in units that make no hyperparameter depend on the scale.
    """

    low: float  # the extremes of the training ratings
    high: float
    mean: float
    deviation: float = Field(gt=0)
    logistic: bool = False

    @classmethod
    def of(cls, parts: Sequence[Moments]) -> Self:
        sizes, lows, highs, means, variances = np.array(parts).T
        low, high, mean = lows.min(), highs.max(), np.average(means, weights=sizes)
        deviation = np.average(variances + (means - mean) ** 2, weights=sizes) ** 0.5
        deviation = max(deviation, (high - low) / 20) if high > low else abs(mean) / 4 or 1.0
        return cls(low=low, high=high, mean=mean, deviation=deviation)

    @property
    def span(self) -> float:
        return max((self.high - self.low) / self.deviation, 1.0)

    @property
    def floor(self) -> float:
        return ((self.low + self.high) / 2 - self.mean) / self.deviation - self.span / 2

    @property
    def steepness(self) -> float:
        """What gives the logistic response a slope of 1 at the mean rating. Zero stands for the linear response."""
        share = min(max(-self.floor / self.span, 0.1), 0.9)
        return self.logistic / (self.span * share * (1 - share))

    @property
    def liked(self) -> float:
        """Ratings from here up are liked: those above average, and the top quarter of the range in any case."""
        return min(self.mean, self.low + LIKED_AT_MOST * (self.high - self.low))

    def standardise(self, values: Floats) -> Floats:
        return (values - np.float32(self.mean)) / np.float32(self.deviation)

    def score_for(self, ratings: ArrayLike) -> Floats:
        """The inverse: the scores that explain these ratings."""
        standard = self.standardise(np.asarray(ratings, np.float32))
        if not self.logistic:
            return standard
        share = np.clip((standard - self.floor) / self.span, 0.01, 0.99)
        return np.asarray(np.log(share / (1 - share)) / self.steepness, np.float32)
