"""The one type that every rating model is fitted to. It holds the item side; users are solved when asked for.

A score is f = x·y, for a user's x = [bias, 1, factors] and an item's y = [1, bias, factors], both padded with zeros.
A context with bias β and factors c adds β + c·x + c·y.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from penchant_models.config import Frozen
from penchant_models.data import Features, Floats, Indices, Mask, Ratings, Scale
from penchant_models.data.arrays import read_only
from penchant_models.data.caching import replace_keeping
from penchant_models.data.features import Encoder, Entries
from penchant_models.data.response import Response
from penchant_models.kernels import folding, mips, scoring
from penchant_models.kernels.simd import LANES
from penchant_models.parallel import shards
from penchant_models.rating.link import Link

USER_BIAS, ITEM_BIAS, FACTORS = 0, 1, slice(2, None)
SOURCES = ("personal", "features", "popular", "explore", "pinned")  # what an answer rests on
PERSONAL, FEATURES, POPULAR, EXPLORE, PINNED = range(5)
NO_CONTEXT: Features = {}
_NO_TABLE = np.zeros((0, 0), np.float32)


class FoldIn(Frozen):
    """How a user's ratings are weighed. Variances are relative to that of all the ratings.

    A rating's age is the number of distinct timestamps after it. A user's habits are figures such as their mean and
    their share of top ratings; they turn a score f into f × (1 + stretch·habits) + lift·habits.
    """

    history_power: float = Field(0.5, description="The rated items' implicit vectors add up with weight n^-power")
    shortest: int = Field(1, ge=1, description="A shorter history than training saw takes this n")
    longest: int = Field(1, ge=1, description="A longer one counts as a sample of this many")
    noise: float = Field(0.8, gt=0, description="The variance of a typical user's errors")
    noise_weight: float = Field(10, gt=0, description="How many of the user's own ratings that guess is worth")
    adaptation: float = Field(0, ge=0, le=1, description="How far the user's own noise sets the trust in their ratings")
    novice: float = Field(5, ge=0, description="The prior is wider for histories shorter than about this")
    shrinkage: float = Field(1, gt=0, description="A factor on the prior precision of the user's factors")
    bias_shrinkage: float = Field(1, gt=0, description="The same for the user's bias")
    doubt: float = Field(1, ge=0, description="A factor on the variances of the item vectors")
    recency: float = Field(0, ge=0, description="A rating weighs 1 / (1 + recency × age)")
    drift: float = Field(0, ge=0, description="The variance of the wandering part of the user's bias, over the noise's")
    fade: float = Field(0.05, ge=0, le=1, description="The share of the drift that each new rating forgets")
    carry: float = Field(0.7, ge=0, description="The share of the latest drift that predictions keep")
    echo: float = Field(0, ge=0, description="The variance of a user's own view of one item, over the noise's")
    lift: list[float] = Field([], max_length=folding.HABITS, description="The habits' weights in the added term")
    stretch: list[float] = Field([], max_length=folding.HABITS, description="Their weights in the factor")


class Posterior(NamedTuple):
    """One row for each user."""

    vectors: Floats
    summaries: Floats  # see the columns in `kernels.folding`
    sources: NDArray[np.int8]

    @property
    def noise(self) -> Floats:
        """The variance of each user's standardised errors."""
        return self.summaries[:, folding.NOISE]


class UserInContext(NamedTuple):
    """One user in one context: an item with the vector y scores offset + vector·y."""

    vector: Floats
    offset: float


@dataclass(frozen=True)
class Embedding:
    """A vector for any features: `base`, plus the rows of `table` for the encoder's columns."""

    encoder: Encoder
    table: Floats
    base: Floats

    def __call__(self, rows: Sequence[Features]) -> Floats:
        return self.encoder.entries(rows).times(self.table) + self.base


@dataclass(frozen=True)
class RatingModel:
    vectors: Floats  # the trained items' posterior means
    variances: Floats  # and their variances
    implicit: Floats  # what having rated each says about a user; no rows if the model has no such term
    added: Floats  # the added items' vectors, then the unknown item's
    added_variance: Floats  # of any of those
    user_variances: Floats  # two rows: of a user's vector around its prior mean, and of that mean among users
    user_side: Embedding  # gives that mean
    item_side: Embedding  # gives an added item's vector
    context_side: Embedding
    settings: FoldIn
    response: Response
    link: Link
    scale: Scale

    @property
    def width(self) -> int:
        return int(self.vectors.shape[1])

    @property
    def deviation(self) -> float:
        return self.response.deviation

    @property
    def liked(self) -> float:
        return self.response.liked

    def is_finite(self) -> bool:
        arrays = [self.vectors, self.variances, self.implicit, self.added, self.added_variance, self.user_variances]
        for side in (self.user_side, self.item_side, self.context_side):
            arrays += side.table, side.base
        return all(np.isfinite(array).all() for array in arrays)

    def with_room(self, items: int) -> Self:
        """A copy with so many added items, each like the unknown one until it is `put`."""
        return replace_keeping(self, ("_trained_extents",), added=self.added[-1:].repeat(items + 1, axis=0))

    def put(self, items: Indices, entries: Entries) -> None:
        """Sets added items' vectors in place, from their encoded features. One with none is like the unknown item."""
        vectors = entries.times(self.item_side.table) + self.item_side.base
        vectors[(vectors == self.item_side.base).all(axis=1)] = self.added[-1]
        self.added[items - len(self.vectors)] = vectors
        self._extents.biases[items], self._extents.norms[items] = vectors[:, ITEM_BIAS], _norms(vectors)

    def rows(self, items: Indices) -> Floats:
        """The vectors of trained, added and unknown items."""
        return self._lookup(self.vectors, self.added, items)

    def row_variances(self, items: Indices) -> Floats:
        return self._lookup(self.variances, self.added_variance[None], np.where(items < len(self.vectors), items, -1))

    def context_rows(self, contexts: Sequence[Features]) -> Floats:
        """[β, 0, c] for each context. β includes the pairs among the context's own features."""
        entries, table = self.context_side.encoder.entries(contexts), self.context_side.table
        sums = entries.times(table)
        own = entries._replace(values=entries.values**2).times(np.square(table[:, FACTORS]).sum(axis=1, keepdims=True))
        sums[:, USER_BIAS] += (np.square(sums[:, FACTORS]).sum(axis=1) - own[:, 0]) / 2
        return sums

    def fold_in(self, ratings: Ratings) -> Posterior:
        """Every user's vector, given their ratings and features."""
        if ratings.n_users <= 1:
            return self.solve(ratings)
        parts = shards.run(lambda shard: self.solve(ratings.of_users(*shard)), shards.split(ratings.offsets))
        return Posterior(*map(np.concatenate, zip(*parts, strict=True)))

    def covariance(self, ratings: Ratings) -> tuple[Floats, float]:
        """The covariance of one user's vector, and their noise variance."""
        covariance = np.empty((self.width, self.width), np.float32)
        return covariance, float(self.solve(ratings, covariance).noise[0])

    def solve(self, ratings: Ratings, covariances: Floats = _NO_TABLE) -> Posterior:
        """`fold_in` on this thread. It fills `covariances`, if given, with one user's matrix below another's."""
        count = ratings.n_users
        vectors, summaries = self.user_side.base[None].repeat(count, axis=0), np.zeros((count, LANES), np.float32)
        sources = np.full(count, POPULAR, np.int8)
        if len(self.user_side.table) and any(ratings.user_features):
            vectors = self.user_side(ratings.user_features)
            sources[(vectors != self.user_side.base).any(axis=1)] = FEATURES
        contexts, context_rows = ratings.contexts, _NO_TABLE
        if len(self.context_side.table) and len(ratings.context_table) > 1:
            used, places = np.unique(np.append(contexts, 0), return_inverse=True)
            contexts, context_rows = (
                places.astype(np.int32),
                self.context_rows([ratings.context_table[at] for at in used]),
            )
        history = folding.RatingArrays(ratings.offsets, ratings.items, ratings.values, ratings.times, contexts)
        folding.fold_in(history, context_rows, self.arrays, self._constants, vectors, summaries, covariances)
        sources[summaries[:, folding.KNOWN] > 0] = PERSONAL
        return Posterior(vectors, summaries, sources)

    def in_context(self, vector: Floats, context: Features = NO_CONTEXT) -> UserInContext:
        if not (context and len(self.context_side.table)):
            return UserInContext(vector, 0.0)
        context_row = self.context_rows([context])[0]
        return UserInContext(vector + context_row, float(vector[FACTORS] @ context_row[FACTORS]))

    def scores(self, line: UserInContext, items: Indices) -> Floats:
        scores = np.empty(len(items), np.float32)
        scoring.score(*self.arrays[:2], np.ascontiguousarray(items, np.int32), line.vector[None], line.offset, scores)
        return scores

    def highest(self, line: UserInContext, passing: Mask, count: int) -> Indices:
        """The `count` passing items that score highest, the least first. If fewer pass, it starts with −1s."""
        return mips.highest(*self.arrays[:2], self._extents, line.vector[None], passing, count)

    def _lookup(self, trained: Floats, others: Floats, items: Indices) -> Floats:
        outside = (items < 0) | (items >= len(trained))
        if not outside.any():
            return trained.take(items, axis=0)
        rows = np.empty((len(items), trained.shape[1]), np.float32)
        rows[~outside] = trained.take(items[~outside], axis=0)
        rows[outside] = others.take(np.maximum(items[outside] - len(trained), -1), axis=0)
        return rows

    @cached_property
    def arrays(self) -> folding.ModelArrays:
        """Read-only, as loaded arrays are, so that kernels compile once for fresh and loaded models."""
        settings, users = self.settings, np.zeros((folding.STRETCH + 1, self.width), np.float32)
        users[[folding.AROUND_MEAN, folding.OF_MEAN]] = self.user_variances
        users[folding.AROUND_MEAN, USER_BIAS] /= settings.bias_shrinkage
        users[folding.AROUND_MEAN, ITEM_BIAS:] /= settings.shrinkage
        users[folding.LIFT, : len(settings.lift)] = settings.lift
        users[folding.STRETCH, : len(settings.stretch)] = settings.stretch
        return folding.ModelArrays(*map(read_only, (self.vectors, self.added, self.variances, self.implicit, users)))

    @cached_property
    def _trained_extents(self) -> mips.Extents:
        norms = _norms(self.vectors)
        order = np.argsort(-norms).astype(np.int32)
        return mips.Extents(order, self.vectors[order, ITEM_BIAS], norms[order])

    @cached_property
    def _extents(self) -> mips.Extents:
        """The added items follow in their own order."""
        added, first = self.added[:-1], len(self.vectors)
        others = np.arange(first, first + len(added), dtype=np.int32), added[:, ITEM_BIAS], _norms(added)
        return mips.Extents._make(map(np.concatenate, zip(self._trained_extents, others, strict=True)))

    @cached_property
    def _constants(self) -> folding.Constants:
        response = self.response
        numbers = {**dict(self.settings), **dict(response)}
        numbers |= {"floor": response.floor, "span": response.span, "steepness": response.steepness}
        return folding.Constants(*(float(numbers[name]) for name in folding.Constants._fields))


def _norms(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors[:, FACTORS], vectors[:, FACTORS])))
