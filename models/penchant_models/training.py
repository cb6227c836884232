"""What the trainers share: their interface, the layout of their vectors, and the model's terms for cold items."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from scipy.sparse import sparray

from penchant_models.data import Features, Floats, Indices, Longs, Scale
from penchant_models.features import Encoder
from penchant_models.fitted import FACTORS, ITEM_BIAS, USER_BIAS, Embedding, FoldIn, RatingModel
from penchant_models.kernels import sampling
from penchant_models.kernels.lanes import aligned, padded
from penchant_models.link import Link, Response
from penchant_models.spread import Spread

Tick = Callable[[float], None]  # told the share of the work that is done

LEAST_ITEMS = 3  # that must share a feature for it to be used
PINNED = 1e-7  # the prior variance of a coordinate that must not move
COLD_PENALTY = 10.0
COLD_ROUNDS = 20
BLIND_VARIANCE = 0.2  # of an item's bias, before any item has been rated


class Trainer(Protocol):
    def step(self) -> None:
        """One sweep or epoch."""

    def model(self) -> RatingModel:
        """The model as it stands. Later steps do not change it."""

    def move_to(self, ratings: Spread) -> None:
        """Later steps learn from these ratings, which are of the same users and items."""


def free_columns(bias: int | None, rank: int) -> Indices:
    """The coordinates that one side learns: its bias, if it has one, and the factors."""
    return np.array([*([] if bias is None else [bias]), *range(FACTORS.start, FACTORS.start + rank)], np.int32)


def base_vector(bias: int, rank: int) -> Floats:
    """No bias and no factors, but a 1 to meet the other side's bias."""
    vector = np.zeros(padded(FACTORS.start + rank), np.float32)
    vector[ITEM_BIAS if bias == USER_BIAS else USER_BIAS] = 1
    return vector


def initial_vectors(count: int, bias: int, rank: int, spread: float, random: np.random.Generator) -> Floats:
    """Base vectors with small random factors."""
    base = base_vector(bias, rank)
    vectors = aligned(count, len(base))
    vectors[:] = base
    vectors[:, FACTORS][:, :rank] = random.standard_normal((count, rank), np.float32) * spread
    return vectors


def principal_axes(users: Floats, counts: Longs, rank: int) -> Floats:
    """A rotation of the factors to the users' principal axes, along which one variance a coordinate loses least."""
    rotation, factors = np.eye(users.shape[1], dtype=np.float32), slice(FACTORS.start, FACTORS.start + rank)
    moments = users[:, factors].T @ (users[:, factors] * counts.astype(np.float32)[:, None])
    if np.isfinite(moments).all():
        rotation[factors, factors] = np.linalg.eigh(moments)[1][:, ::-1]
    return rotation


def history_settings(counts: Longs, power: float) -> FoldIn:
    """The implicit vectors are only known to add up well for histories of the lengths that they were trained on."""
    shortest, longest = np.quantile(counts[counts > 0], (0.05, 1)).astype(int).tolist()
    return FoldIn(history_power=power, shortest=shortest, longest=longest)


def by_column(matrix: sparray) -> tuple[Longs, Indices, Floats]:
    columns = matrix.tocsc()
    return columns.indptr.astype(np.int64), columns.indices.astype(np.int32, copy=False), columns.data


def constant(base: Floats) -> Embedding:
    """An embedding that knows no features."""
    return Embedding(Encoder(), np.zeros((0, len(base)), np.float32), base)


class Catalogue:
    """Makes models of a data set's items, once a trainer has found their vectors."""

    def __init__(self, features: Sequence[Features], scale: Scale) -> None:
        self.size, self.scale = len(features), scale
        self.encoder = Encoder.fit(features, LEAST_ITEMS)
        self.attributes = self.encoder.matrix(features)

    def model(
        self,
        vectors: Floats,
        variances: Floats,
        counts: Longs,
        *,
        user_side: Embedding,
        user_variances: tuple[Floats, Floats],
        settings: FoldIn,
        response: Response,
        implicit: Floats | None = None,
        context_side: Embedding | None = None,
    ) -> RatingModel:
        """An item that nobody rated gets the regression of the vectors on the attributes, in which much-rated items
        weigh more, as they will in future ratings. With no attributes, it is like the least rated items."""
        width, rated = vectors.shape[1], counts > 0
        base, table = self._regress(vectors, counts)
        unknown, cold_variance = base, np.zeros_like(base)
        cold_variance[ITEM_BIAS] = BLIND_VARIANCE
        if rated.any():
            rare = rated & (counts <= np.quantile(counts[rated], 0.2))
            unknown = vectors[rare].mean(axis=0, dtype=np.float64).astype(np.float32)
            cold_variance = variances[rare].mean(axis=0) + vectors[rare].var(axis=0)

        vectors, variances = _copy(vectors), _copy(variances)
        attributes = self.attributes[np.flatnonzero(~rated)]
        vectors[~rated] = np.where(np.diff(attributes.indptr)[:, None] > 0, attributes @ table + base, unknown)
        variances[~rated] = cold_variance
        return RatingModel(
            vectors=vectors,
            variances=variances,
            implicit=aligned(0, width) if implicit is None else _copy(implicit),
            added=unknown[None],
            added_variance=cold_variance,
            user_variances=np.array([np.maximum(user_variances[0], PINNED), user_variances[1]], np.float32),
            user_side=user_side,
            item_side=Embedding(self.encoder, table, base),
            context_side=context_side or constant(np.zeros(width, np.float32)),
            settings=settings,
            response=response,
            link=Link.plain(response),
            scale=self.scale,
        )

    def _regress(self, vectors: Floats, counts: Longs) -> tuple[Floats, Floats]:
        table = aligned(len(self.encoder), vectors.shape[1])
        if not counts.any():
            return base_vector(ITEM_BIAS, 0), table
        base = (counts @ vectors / counts.sum()).astype(np.float32)
        if len(table):
            weights = np.sqrt(counts / counts.mean(), dtype=np.float32)[:, None]
            columns, residuals = by_column(self.attributes * weights), (vectors - base) * weights
            groups, penalties = np.zeros(len(table), np.int32), np.full_like(table[:1], COLD_PENALTY)
            for _ in range(COLD_ROUNDS):
                sampling.draw_features(columns, groups, penalties, table[:0], table, residuals)
        return base, table


def _copy(table: Floats) -> Floats:
    copy = aligned(*table.shape)
    copy[:] = table
    return copy
