"""Learns the blend weights by a listwise softmax loss: users should be likely to pick the items that they liked.

Of a user's shortlist, an item is picked with a chance in proportion to score^sharpness. The sharpness changes no order,
so it is learned beside the blend and then dropped. Every parameter has a Gaussian prior around the default blend.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize

from penchant_models.data import Floats
from penchant_models.kernels.history import VIEWS
from penchant_models.ranking.blend import SIGNALS, TRAITS, Blend, Doubles, log_length, shares

EVALUATIONS = 40  # of the likelihood, by L-BFGS: more takes longer for little gain
# Of the traits' weights, liking and matching: being popular, recent, liked or well matched never counts against.
LIMITS = np.array([(-0.7, 1), (0, 2), (-2, 2), (0.2, 2), (0.2, 3)])
SHARPNESS = (0.5, 0.0)  # its logarithm at the usual length, and that logarithm's slope
SLOPE_SPREAD, EXPONENT_SPREAD, SHARPNESS_SPREAD = 0.5, 0.3, (0.3, 0.1)  # of the priors: wider trusts the data more
MOST_SPREADS = 6  # how far from its default a parameter may go, which keeps the exponentials finite


class Example(NamedTuple):
    """One user's shortlist. The last axis of each array runs over its items."""

    length: int  # of the history
    signals: Floats  # every signal but popularity
    popularity: Floats
    factors: Floats  # the traits, log P(likes) and the match of features
    wanted: Floats  # what each item is worth to the user's NDCG


class Likelihood:
    """Its parameters are the levels, the slopes, the exponents of the factors, and the two of the sharpness."""

    def __init__(self, examples: Sequence[Example]) -> None:
        lengths, signals, popularity, factors, wanted = zip(*examples, strict=True)
        self.log_length = log_length(lengths).astype(np.float32)
        self.signals, self.popularity, self.factors, self.wanted = map(_stack, (signals, popularity, factors, wanted))
        self.padding = self.popularity == 0

    def __call__(self, parameters: Doubles) -> tuple[float, Doubles]:
        """The negative log likelihood, and its gradient."""
        levels, slopes, exponents, sharpness = split(parameters.astype(np.float32))
        weights = shares(levels, slopes, self.log_length)
        sums = (weights[:, None, :-1] @ self.signals)[:, 0]
        affinity = sums.clip(0) + weights[:, -1:] * self.popularity + self.padding + 1e-30
        scores = np.log(affinity) + exponents @ self.factors
        sharp = np.exp(sharpness[0] + sharpness[1] * self.log_length)[:, None]
        logits = np.where(self.padding, -1e9, sharp * scores)
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))

        by_score = sharp * (self.wanted.sum(axis=1, keepdims=True) * np.exp(logits) - self.wanted)
        by_affinity = by_score / affinity
        by_signal = (self.signals @ (by_affinity * (sums > 0))[..., None])[..., 0]
        # Scaling all the weights alike changes no chance, so their normalisation adds nothing to the gradient.
        by_level = weights * np.column_stack((by_signal, (by_affinity * self.popularity).sum(axis=1)))
        by_sharpness = (by_score * scores).sum(axis=1)
        gradient = (
            by_level.sum(axis=0),
            self.log_length @ by_level,
            np.einsum("ufi,ui->f", self.factors, by_score),
            (by_sharpness.sum(), self.log_length @ by_sharpness),
        )
        return -float((self.wanted * logits).sum(dtype=np.float64)), np.concatenate(gradient, dtype=np.float64)


def split(parameters: Doubles) -> list[Doubles]:
    return np.split(parameters, [SIGNALS, 2 * SIGNALS, -len(SHARPNESS)])


def learn(examples: Sequence[Example]) -> Blend:
    """Searches over x, where parameters = default + spread x, and x has a standard normal prior."""
    blend, likelihood, effects = Blend(), Likelihood(examples), _effects()
    exponents = np.array([*blend.traits, blend.liking, blend.matching])
    default = np.concatenate((blend.levels, blend.slopes, exponents, SHARPNESS))
    spread = block_diag(effects, SLOPE_SPREAD * effects, EXPONENT_SPREAD * np.eye(len(LIMITS)), *SHARPNESS_SPREAD)
    bounds = np.tile([-MOST_SPREADS, MOST_SPREADS], (spread.shape[1], 1)).astype(float)
    bounds[2 * effects.shape[1] : -len(SHARPNESS)] = (LIMITS - exponents[:, None]) / EXPONENT_SPREAD

    def objective(x: Doubles) -> tuple[float, Doubles]:
        loss, gradient = likelihood(default + spread @ x)
        return loss + float(x @ x) / 2, gradient @ spread + x

    found = minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds, options={"maxfun": EVALUATIONS})
    levels, slopes, powers, _ = (part.round(4).tolist() for part in split(default + spread @ found.x))
    return Blend(levels=levels, slopes=slopes, traits=powers[:TRAITS], liking=powers[-2], matching=powers[-1])


def _effects() -> Doubles:
    """SIGNALS × effects. Signals of one channel, span or enthusiasm share an effect, and so their evidence."""
    channel, view = np.divmod(np.arange(SIGNALS - 1), VIEWS)
    span, keen = np.divmod(view, 2)
    shared = np.hstack([group[:, None] == np.unique(group) for group in (channel, span, keen, channel * VIEWS + span)])
    return np.asarray(block_diag(shared, 3.0))


def _stack(arrays: Sequence[Floats]) -> Floats:
    """Short ones are padded with zeros."""
    stacked = np.zeros((len(arrays), *arrays[0].shape[:-1], max(array.shape[-1] for array in arrays)), np.float32)
    for row, array in zip(stacked, arrays, strict=True):
        row[..., : array.shape[-1]] = array
    return stacked
