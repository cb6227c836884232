"""Fits the sequence model: every action is predicted from those before it, by a softmax over sampled items.

Negatives are drawn in proportion to a power of their counts, and the logarithm of that chance is the item's bias. The
correction for sampling (Bengio and Senécal 2008) then cancels the bias, so training needs neither.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from penchant_models.data import Actions, Floats, Indices, Longs, Mask
from penchant_models.fitting.base import Tick
from penchant_models.fitting.ranker.optimiser import Parameter
from penchant_models.kernels import learning
from penchant_models.kernels.embedding import POOLS
from penchant_models.kernels.learning import Chunks
from penchant_models.kernels.simd import aligned
from penchant_models.parallel import shards
from penchant_models.retrieval.sequence import SequenceModel

WIDTH, UNITS = 64, 128  # of an embedding and of the hidden layer: more learns more from a large log, more slowly
VOCABULARY = 50_000  # items with an embedding: more covers a longer tail, and slows every step
NEGATIVES = 384  # for each shard of a batch: more is closer to the full softmax, and slower
SHARDS, SHARD_ROWS = 2, 384  # a batch: a larger one uses more cores, and learns less from each example
CHUNK = 16  # items that are predicted in a row: more is quicker, and makes a batch less varied
RATE = 0.008  # the first step size, which then falls to 0
SAMPLING = 0.75  # the power of the counts: more draws more popular negatives, and learns rare items worse
# More of these resists overfitting a sparse log, and learns less from a dense one. A precision is a Gaussian prior's.
DROPOUT, EMBEDDING_PRECISION, LAYER_PRECISION = 0.1, 10.0, 25.0


class SequenceTrainer:
    def __init__(self, counts: Floats, seed: int) -> None:
        """`counts` are each item's actions, in all the data that it will be given."""
        self.items = np.argsort(-counts, kind="stable")[: min(VOCABULARY, int((counts > 1).sum()))].astype(np.int32)
        self.rows = np.full(len(counts), -1, np.int32)
        self.rows[self.items] = np.arange(len(self.items))
        self.random, self.counts = np.random.default_rng(seed), np.zeros(len(self.items))
        self.embeddings = self._parameter(len(self.items), WIDTH, 0.05)
        self.first = self._parameter(POOLS * WIDTH + 1, WIDTH + UNITS, 0.2)
        self.first.values[:-1, :WIDTH] = np.tile(np.eye(WIDTH), (POOLS, 1))  # it starts by predicting like items
        self.second = self._parameter(UNITS, WIDTH, 0.05)
        self.masks = (self.random.random((8 * SHARD_ROWS, POOLS * WIDTH), np.float32) > DROPOUT) / np.float32(
            1 - DROPOUT
        )

    def train(self, actions: Actions, examples: int, tick: Tick, stressed: Mask | None = None) -> None:
        """Goes on for so many examples. Stressed actions, which are new to the model, make up half of them."""
        again = np.append(False, (np.diff(actions.items) == 0) & (np.diff(actions.users()) == 0))
        # Having an embedding must not give away that an item will be picked after these actions.
        known = (self.rows >= 0) & (np.bincount(actions.items, minlength=len(self.rows)) > 1)
        keep = known[actions.items] & ~again
        actions = actions.where(keep)
        if not (np.diff(actions.offsets) > 1).any():
            return
        self.counts = np.bincount(self.rows[actions.items], minlength=len(self.items)).astype(np.float64)
        bounds = np.cumsum(self.counts**SAMPLING)
        batches = self._batches(actions, None if stressed is None else stressed[keep])
        steps = examples // (SHARDS * SHARD_ROWS) + 1
        for step in range(steps):
            tick(step / steps)
            negatives = bounds.searchsorted(np.sort(self.random.random((SHARDS, NEGATIVES))) * bounds[-1], "right")
            offsets = self.random.integers(len(self.masks) - SHARD_ROWS - CHUNK, size=SHARDS)
            work = partial(self._descend, list(islice(batches, SHARDS)), negatives.astype(np.int32), offsets)
            shards.run(work, range(SHARDS))
            pace = min(1 - step / steps, (step + 1) / 20) * (1 if stressed is None else 0.5)
            share = SHARDS * SHARD_ROWS / len(actions)
            self.embeddings.step(RATE * pace, EMBEDDING_PRECISION * share)
            for layer in (self.first, self.second):
                layer.step(RATE * pace, LAYER_PRECISION * share)

    def model(self) -> SequenceModel:
        """Of the items that it has been trained on so far."""
        seen = self.counts > 0
        biases = (SAMPLING * np.log(self.counts[seen])).astype(np.float32)
        layers = self.first.values.copy(), self.second.values.copy()
        embeddings = aligned(int(seen.sum()), WIDTH)
        embeddings[:] = self.embeddings.values[seen]
        return SequenceModel(self.items[seen], embeddings, biases, *layers)

    def _parameter(self, rows: int, width: int, deviation: float) -> Parameter:
        return Parameter(rows, width, self.random.normal(0, deviation, (rows, width)), SHARDS)

    def _batches(self, actions: Actions, stressed: Mask | None) -> Iterator[Chunks]:
        """Endless shards. Each epoch cuts the histories afresh, and draws a new order for actions of one time."""
        users, items = actions.users(), self.rows[actions.items]
        places = np.arange(len(actions)) - actions.offsets[users]
        tied = np.append(False, np.diff(actions.times) == 0) & (places > 0)
        moments = (~tied).cumsum()
        while True:
            if tied.any():
                items = items[np.argsort(moments + self.random.random(len(items)) / 2)]
            firsts = np.flatnonzero((places == 1) | ((places > 1) & (places % CHUNK == self.random.integers(CHUNK))))
            ends = np.minimum(np.append(firsts[1:], len(items)), actions.offsets[users[firsts] + 1])
            chosen = np.arange(len(firsts))
            if stressed is not None and (new := np.flatnonzero(np.add.reduceat(stressed, firsts))).size:
                chosen = np.append(chosen, np.resize(new, max(len(chosen) - 2 * len(new), 0)))
            chosen = self.random.permutation(chosen)
            firsts, ends = firsts[chosen], ends[chosen]
            starts = actions.offsets[users[firsts]]
            cuts = np.flatnonzero(np.diff(((ends - firsts).cumsum() - 1) // SHARD_ROWS)) + 1
            for chunk in zip(*(np.split(column, cuts) for column in (starts, firsts, ends)), strict=True):
                yield Chunks(items, *chunk)

    def _descend(self, batch: list[Chunks], all_negatives: Indices, offsets: Longs, shard: int) -> None:
        """Works out one shard's gradients."""
        chunks, negatives, embeddings = batch[shard], all_negatives[shard], self.embeddings.values
        first, second, size = self.first.values, self.second.values, int((chunks.ends - chunks.firsts).sum())
        pools, scales = np.empty((POOLS * size, WIDTH), np.float32), np.empty(POOLS * size, np.float32)
        targets, mask = np.empty(size, np.int32), self.masks[offsets[shard] :][:size]
        learning.pool_forward(chunks, embeddings, pools, scales, targets)
        inputs = pools.reshape(size, -1) * mask
        layer = inputs @ first[:-1]
        layer += first[-1]
        units = np.maximum(layer[:, WIDTH:], 0)
        outputs = units @ second
        outputs += layer[:, :WIDTH]

        rivals, by_embedding, by_output = (
            embeddings[negatives],
            self.embeddings.gradients[shard],
            np.empty_like(outputs),
        )
        by_logit = outputs @ rivals.T
        learning.mask_rivals(chunks, negatives, len(embeddings), by_logit)
        learning.sampled_softmax(by_logit, outputs, embeddings, targets, (by_output, by_embedding))
        learning.add_rows(by_embedding, negatives, by_logit.T @ outputs)
        by_output += by_logit @ rivals
        np.matmul(units.T, by_output, out=self.second.gradients[shard])
        by_layer = layer
        by_layer[:, :WIDTH] = by_output
        np.multiply(by_output @ second.T, units > 0, out=by_layer[:, WIDTH:])
        np.matmul(inputs.T, by_layer, out=self.first.gradients[shard, :-1])
        self.first.gradients[shard, -1] = by_layer.sum(axis=0)
        by_input = np.matmul(by_layer, first[:-1].T, dtype=np.float32)
        by_input *= mask
        learning.pool_backward(chunks, pools, scales, by_input.reshape(-1, WIDTH), by_embedding)
