"""Learns the scorer's network by a listwise softmax loss: users should be likely to pick what they did pick.

Every weight has a Gaussian prior around the default network, so few examples leave it nearly linear, and near that.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Floats, Longs
from penchant_models.fitting.base import Tick
from penchant_models.fitting.ranker.optimiser import Parameter
from penchant_models.kernels.network import CONSTANT, LEVEL, LIKING, MATCHING, SURGING
from penchant_models.kernels.signals import SIGNALS, SURGE
from penchant_models.kernels.simd import LANES
from penchant_models.ranking.network import GREATEST, LEARNED_SURGE, LEAST, LINEAR, Network

UNITS = 32  # more can learn more from many examples, and slows every list
BATCH, RATE = 32, 0.007  # examples in a step, and the first step size, which then falls to 0
# The priors' standard deviations: wider trusts the examples more.
LINEAR_SPREAD, HIDDEN_SPREAD, OUTPUT_SPREAD, TERM_SPREAD = 0.3, 0.5, 1.0, 0.4
AMPLE = 1500  # examples; with fewer, the priors are narrower, since their items are few too
AMPLE_SURGES = 50  # examples that picked a sudden hit; with fewer, the network is not trusted to know one
LEAST_DEVIATION = 0.3  # a signal that varied less in training is not magnified to unit variance
LIMITS = {LIKING: (0.3, 3.0), MATCHING: (0.3, 4.0)}  # being liked or well matched never counts against an item
NORMALISING = 0.02  # the weight on the squared log of a shortlist's summed scores, which makes them chances
STEP = 2.0**-9  # examples keep their signals in two bytes, as multiples of this


class Example(NamedTuple):
    """One shortlist, or several after one another."""

    signals: NDArray[np.int16]
    terms: Floats
    wanted: Floats  # what each item is worth to the list's NDCG
    sizes: Longs

    @classmethod
    def of(cls, signals: Floats, terms: Floats, wanted: Floats) -> Self:
        return cls(
            (signals * np.float32(1 / STEP)).astype(np.int16),
            terms[: SURGE + 1].copy(),
            wanted,
            np.array([len(wanted)]),
        )

    @classmethod
    def join(cls, parts: Sequence[Example]) -> Self:
        signals, terms, wanted, sizes = zip(*parts, strict=True)
        return cls(np.concatenate(signals), np.hstack(terms), np.concatenate(wanted), np.concatenate(sizes))


class NetworkTrainer:
    """It works on standardised signals. Its linear weights are differences from the default network's."""

    def __init__(self, examples: Sequence[Example], seed: int) -> None:
        self.random, self.default = np.random.default_rng(seed), Network.default()
        sample = Example.join(examples[:: len(examples) // 500 + 1]).signals.astype(np.float32) * np.float32(STEP)
        self.mean, self.deviation = sample.mean(axis=0), np.maximum(sample.std(axis=0), LEAST_DEVIATION)
        self.bounds = sample.min(axis=0), sample.max(axis=0)
        self.linear, self.terms = Parameter(1, SIGNALS), Parameter(1, LANES)
        self.hidden = Parameter(SIGNALS, UNITS, self.random.normal(0, 0.1, (SIGNALS, UNITS)))
        self.outputs = Parameter(2, UNITS, self.random.normal(0, 0.05, (2, UNITS)))
        self.terms.values[0, : LEVEL + 1] = self.default.terms
        if sum(bool((example.terms[SURGE] * example.wanted > 0).any()) for example in examples) >= AMPLE_SURGES:
            self.terms.values[0, SURGING] = LEARNED_SURGE

    def train(self, examples: Sequence[Example], steps: int, tick: Tick, rate: float = RATE) -> None:
        evidence = sum(float(example.wanted.sum()) for example in examples)
        evidence *= min(evidence / AMPLE, 1)
        order = np.concatenate(
            [self.random.permutation(len(examples)) for _ in range(steps * BATCH // len(examples) + 1)]
        )
        for step in range(steps):
            tick(step / steps)
            self._descend(Example.join([examples[at] for at in order[step * BATCH :][:BATCH]]), evidence)
            for parameter in (self.linear, self.terms, self.hidden, self.outputs):
                parameter.step(rate * min(1 - step / steps, (step + 1) / 10))
            for term, limits in LIMITS.items():
                self.terms.values[0, term] = min(max(self.terms.values[0, term], limits[0]), limits[1])

    def calibrated(self, examples: Sequence[Example]) -> Network:
        """The network, with the constant that makes a typical shortlist's chances add up to 1."""
        self.terms.values[0, CONSTANT] -= _evaluate(self.network(), examples[:: len(examples) // 200 + 1])[1]
        return self.network()

    def beats_default(self, examples: Sequence[Example]) -> bool:
        sample = examples[:: len(examples) // 500 + 1]
        return bool(sample) and _evaluate(self.network(), sample)[0] < _evaluate(self.default, sample)[0]

    def network(self) -> Network:
        """For signals as they come."""
        linear, hidden = self.linear.values[0] / self.deviation, self.hidden.values / self.deviation[:, None]
        inputs, outputs, terms = (
            self.default.inputs.copy(),
            self.outputs.values.copy(),
            self.terms.values[0, : LEVEL + 1].copy(),
        )
        inputs[[LEAST, GREATEST]] = self.bounds
        inputs[LINEAR] += linear
        outputs[0] -= self.mean @ hidden
        terms[CONSTANT] -= self.mean @ linear
        return replace(self.default, inputs=inputs, hidden=np.asarray(hidden, np.float32), outputs=outputs, terms=terms)

    def _descend(self, batch: Example, evidence: float) -> None:
        """Works out the gradient of the batch's mean loss, and of the priors' share."""
        signals = np.multiply(batch.signals, np.float32(STEP), dtype=np.float32)
        units, starts = np.empty((len(signals), UNITS), np.float32), batch.sizes.cumsum() - batch.sizes
        logits = self.network().logits(signals, batch.terms, units)
        highest = np.maximum.reduceat(logits, starts)
        odds = np.exp(np.maximum(logits - highest.repeat(batch.sizes), -20))
        sums, weights = np.add.reduceat(odds, starts), np.add.reduceat(batch.wanted, starts)
        pulls = weights * (1 + 2 * NORMALISING * (highest + np.log(sums)).clip(-10, 10)) / sums
        by_logit = (odds * pulls.repeat(batch.sizes) - batch.wanted) / weights.sum()

        outputs, whole = self.outputs.values[1], by_logit.sum()
        self.outputs.gradients[0, 1] = by_logit @ units + outputs / (OUTPUT_SPREAD**2 * evidence)
        by_unit = np.multiply(units > 0, by_logit[:, None], out=units)
        by_bias = self.outputs.gradients[0, 0] = np.ones(len(units), np.float32) @ by_unit * outputs
        by_hidden = (signals.T @ by_unit * outputs - np.outer(self.mean, by_bias)) / self.deviation[:, None]
        self.hidden.gradients[0] = by_hidden + self.hidden.values / (HIDDEN_SPREAD**2 * evidence)
        by_linear = (by_logit @ signals - whole * self.mean) / self.deviation
        self.linear.gradients[0] = by_linear + self.linear.values / (LINEAR_SPREAD**2 * evidence)
        drift = self.terms.values[0, LIKING:SURGING] - self.default.terms[LIKING:SURGING]
        self.terms.gradients[0, 0, :SURGING] = (
            whole,
            *(batch.terms[:SURGE] @ by_logit + drift / (TERM_SPREAD**2 * evidence)),
        )


def _evaluate(network: Network, examples: Sequence[Example]) -> tuple[float, float]:
    """The loss, and the median log of a shortlist's summed chances."""
    loss, totals = 0.0, list[float]()
    for signals, terms, wanted, _ in examples:
        logits = network.logits(signals * np.float32(STEP), terms)
        totals.append(float(np.logaddexp.reduce(logits)))
        loss += float(wanted @ (totals[-1] - logits))
    return loss, float(np.median(totals))
