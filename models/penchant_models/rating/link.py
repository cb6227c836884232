"""From a model's unbounded score to a rating, a chance of liking, and an interval."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from penchant_models.config import Frozen
from penchant_models.data import Floats
from penchant_models.data.response import Response
from penchant_models.kernels import scoring
from penchant_models.kernels.simd import LANES

STEPS = LANES


class Link(Frozen):
    """rating = low + (high − low) mean_c σ((f − θ_c) / softness), and P(likes) = σ((f − like_step) / like_softness).

    With all steps θ in one place it is PMF's link; spread out, they make a line that bends at the scale's ends.
    """

    low: float
    high: float
    steps: list[float] = Field(min_length=STEPS, max_length=STEPS)
    softness: float = Field(gt=0)
    like_step: float
    like_softness: float = Field(0.5, gt=0)
    reach: float = Field(1.25, ge=0, description="Half an 80% interval, in predictive standard deviations")

    @classmethod
    def plain(cls, response: Response) -> Self:
        """The link that follows the model's own response."""
        if response.logistic:
            steps, softness = np.zeros(STEPS), 1 / response.steepness
        else:
            steps, softness = response.floor + response.span * (np.arange(STEPS) + 0.5) / STEPS, response.span / 20
        like_step = float(response.score_for(response.liked))
        return cls(low=response.low, high=response.high, steps=steps.tolist(), softness=softness, like_step=like_step)

    def rating(self, scores: ArrayLike) -> Floats:
        flat = np.ascontiguousarray(scores, np.float32)
        steps, ratings = np.array([self.steps], np.float32), np.empty_like(flat)
        scoring.apply_link(flat.ravel(), steps, self.softness, self.low, self.high, ratings.ravel())
        return ratings

    def likes(self, scores: ArrayLike) -> Floats:
        odds = (self.like_step - np.asarray(scores, np.float32)) / self.like_softness
        return np.asarray(1 / (1 + np.exp(np.minimum(odds, 30))), np.float32)
