"""The scorer's network: one layer of ReLU units beside a linear term."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats
from penchant_models.kernels.jit import inline, kernel
from penchant_models.kernels.simd import LANES, aligned_empty, broadcast, larger, load, store, total

CONSTANT, LIKING, MATCHING, SURGING, LEVEL = range(5)  # the entries of `Weights.terms`
TILE = 4, 2 * LANES


class Weights(NamedTuple):
    inputs: Floats  # three rows: each signal's least and greatest value in training, and its linear weight
    hidden: Floats  # signals × units
    outputs: Floats  # two rows: each unit's bias, and its weight
    # The constant; the weights of log P(likes), of the content's mismatch and of a surge; and the logit that is typical
    # of the tenth item of a list.
    terms: Floats


@kernel
def forward(signals: Floats, terms: Floats, weights: Weights, units: Floats) -> Floats:
    """The logit of each row of signals and column of terms. It fills `units`, if that has a row for each."""
    logits = np.empty(len(signals), np.float32)
    fill_logits(signals, terms, weights, (units, aligned_empty(*TILE)), logits)
    return logits


@inline
def fill_logits(signals: Floats, terms: Floats, weights: Weights, room: tuple[Floats, Floats], logits: Floats) -> None:
    """Signals are first held to their range in training, in place, since a network says nothing sensible outside it.

    It is inline because a kernel that another one calls is optimised again there, and its sums may be reordered. A
    score's last bit would then depend on which copy the process loaded first.
    """
    (inputs, hidden, outputs, factors), (units, tile), last = weights, room, len(signals) - 1
    for row in range(len(signals)):
        sums = broadcast(0)
        for d in range(0, signals.shape[1], LANES):
            held = larger(larger(load(signals, row, d), load(inputs, 0, d)) * -1, load(inputs, 1, d) * -1) * -1
            store(signals, row, d, held)
            sums += held * load(inputs, 2, d)
        logits[row] = (
            total(sums) + factors[CONSTANT] + factors[LIKING] * terms[0, row] + factors[MATCHING] * terms[1, row]
        )
    for a in range(0, len(signals), 4):  # four rows by 32 units at a time, whose sums stay in registers
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for unit in range(0, hidden.shape[1], 2 * LANES):
            a0 = b0 = c0 = d0 = load(outputs, 0, unit)
            a1 = b1 = c1 = d1 = load(outputs, 0, unit + LANES)
            for signal in range(np.uintp(signals.shape[1])):
                left, right = load(hidden, signal, unit), load(hidden, signal, unit + LANES)
                a0, a1 = a0 + left * signals[a, signal], a1 + right * signals[a, signal]
                b0, b1 = b0 + left * signals[b, signal], b1 + right * signals[b, signal]
                c0, c1 = c0 + left * signals[c, signal], c1 + right * signals[c, signal]
                d0, d1 = d0 + left * signals[d, signal], d1 + right * signals[d, signal]
            for at, (first, second) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
                store(tile, at, 0, larger(first, 0))
                store(tile, at, LANES, larger(second, 0))
            for at in range(min(4, len(signals) - a)):
                for half in range(0, 2 * LANES, LANES):
                    logits[a + at] += total(load(tile, at, half) * load(outputs, 1, unit + half))
                    if len(units):
                        store(units, a + at, unit + half, load(tile, at, half))
