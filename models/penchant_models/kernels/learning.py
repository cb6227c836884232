"""The loops of gradient descent for the sequence model and the scorer's network. NumPy multiplies the matrices."""

from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.algebra import add, clear, dot, exponential
from penchant_models.kernels.embedding import POOLS
from penchant_models.kernels.history import FADES, LANE_NAMES
from penchant_models.kernels.jit import kernel
from penchant_models.kernels.simd import LANES, aligned_empty, broadcast, load, root, store, total

MOMENTUM, MEMORY = 0.9, 0.99  # Adam's two rates
MASKED = -100.0
PREFIX = 128  # items that are pooled before a chunk: more is truer to a long history, and slower
_FADES = tuple(FADES[view] for _, view in LANE_NAMES[:POOLS])


class Chunks(NamedTuple):
    """Stretches of histories. The items from `firsts` to `ends` are predicted; each history begins at `starts`."""

    items: Indices
    starts: Longs
    firsts: Longs
    ends: Longs


@kernel
def adam(
    table: Floats, moments: Floats, gradients: Floats, span: tuple[int, int], rate: float, precision: float
) -> None:
    """One step of Adam (Kingma and Ba 2015), for a span of rows, with a Gaussian prior of that precision.

    It clears their gradients.

    `moments` holds two tables of the table's size, one below the other, and `gradients` one or more, which add up.
    """
    rows = len(table)
    for row in range(*span):
        for other in range(row + rows, len(gradients), rows):
            add(gradients, row, gradients, other, 1)
            clear(gradients, other)
        for d in range(0, table.shape[1], LANES):
            gradient = load(gradients, row, d) + load(table, row, d) * precision + 1e-9  # and so never subnormal
            mean = load(moments, row, d) * MOMENTUM + gradient * (1 - MOMENTUM)
            square = load(moments, rows + row, d) * MEMORY + gradient * gradient * (1 - MEMORY)
            store(moments, row, d, mean)
            store(moments, rows + row, d, square)
            store(table, row, d, load(table, row, d) - mean / (root(square) + 1e-6) * rate)
        clear(gradients, row)


@kernel
def pool_forward(chunks: Chunks, embeddings: Floats, pools: Floats, scales: Floats, targets: Indices) -> None:
    """For each predicted item in turn: the item, and POOLS rows of unit length, with what each was scaled by."""
    sums, at = aligned_empty(POOLS, embeddings.shape[1]), 0
    for chunk in range(len(chunks.starts)):
        for view in range(POOLS):
            clear(sums, view)
        for row in range(max(chunks.starts[chunk], chunks.firsts[chunk] - PREFIX), chunks.ends[chunk]):
            item = chunks.items[row]
            for view, fade in enumerate(_FADES):
                if row >= chunks.firsts[chunk]:
                    scales[at] = 1 / np.sqrt(dot(sums, view, sums, view) + np.float32(1e-12))
                    for d in range(0, sums.shape[1], LANES):
                        store(pools, at, d, load(sums, view, d) * scales[at])
                    targets[at // POOLS], at = item, at + 1
                for d in range(0, sums.shape[1], LANES):
                    store(sums, view, d, load(sums, view, d) * fade + load(embeddings, item, d))


@kernel
def pool_backward(chunks: Chunks, pools: Floats, scales: Floats, by_pool: Floats, by_embedding: Floats) -> None:
    """Adds what the gradient by the pools of `pool_forward` means for the embeddings."""
    sums, at = aligned_empty(POOLS, pools.shape[1]), len(pools)
    for chunk in range(len(chunks.starts) - 1, -1, -1):
        for view in range(POOLS):
            clear(sums, view)
        for row in range(chunks.ends[chunk] - 1, max(chunks.starts[chunk], chunks.firsts[chunk] - PREFIX) - 1, -1):
            item, predicted = chunks.items[row], row >= chunks.firsts[chunk]
            at -= POOLS if predicted else 0
            for view, fade in enumerate(_FADES):
                add(by_embedding, item, sums, view, 1)
                for d in range(0, sums.shape[1], LANES):
                    store(sums, view, d, load(sums, view, d) * fade + 1e-25)
                if predicted:
                    add(sums, view, by_pool, at + view, scales[at + view])
                    add(sums, view, pools, at + view, -scales[at + view] * dot(pools, at + view, by_pool, at + view))


@kernel
def mask_rivals(chunks: Chunks, negatives: Indices, vocabulary: int, logits: Floats) -> None:
    """Takes each target out of its own negatives. A new item does not compete with the user's earlier ones either.

    Lists leave those out, so a model that learned to avoid them would waste its weights.
    """
    places, seen = np.full(vocabulary, len(negatives), np.int32), np.full(vocabulary, -1, np.int32)
    for place in range(len(negatives) - 1, -1, -1):
        places[negatives[place]] = place
    mask, at = aligned_empty(1, len(negatives)), 0
    for chunk in range(len(chunks.starts)):
        clear(mask, 0)
        for row in range(chunks.starts[chunk], chunks.ends[chunk]):
            item, predicted = chunks.items[row], row >= chunks.firsts[chunk]
            place = places[item]
            while place < len(negatives) and negatives[place] == item:
                mask[0, place] = MASKED
                if predicted:
                    logits[at, place] = MASKED
                place += 1
            if predicted and seen[item] != chunk:
                add(logits, at, mask, 0, 1)
            seen[item], at = chunk, at + predicted


@kernel
def sampled_softmax(
    logits: Floats, outputs: Floats, embeddings: Floats, targets: Indices, found: tuple[Floats, Floats]
) -> None:
    """Cross-entropy of each row's target against the shared negatives.

    The negatives' `logits` become the gradient by them. The target's part of the gradient is put in the first of
    `found`, by the outputs, and added to the second, by the embeddings.
    """
    by_output, by_embedding = found
    for row, target in enumerate(targets):
        own, sums = dot(outputs, row, embeddings, target), broadcast(0)
        for d in range(0, logits.shape[1], LANES):
            odds = exponential(load(logits, row, d) - own) + 1e-9
            store(logits, row, d, odds)
            sums += odds
        chance = 1 / (total(sums) + 1)
        for d in range(0, logits.shape[1], LANES):
            store(logits, row, d, load(logits, row, d) * chance + 1e-12)
        clear(by_output, row)
        add(by_output, row, embeddings, target, chance - 1)
        add(by_embedding, target, outputs, row, chance - 1)


@kernel
def add_rows(table: Floats, rows: Indices, added: Floats) -> None:
    for at, row in enumerate(rows):
        add(table, row, added, at, 1)
