"""Completes a model with what it predicts for items that nobody has rated."""

from collections.abc import Sequence

import numpy as np

from penchant_models.data import Csr, Features, Floats, Longs, Scale
from penchant_models.data.features import Encoder
from penchant_models.data.response import Response
from penchant_models.kernels import gibbs
from penchant_models.kernels.simd import aligned, padded
from penchant_models.rating.link import Link
from penchant_models.rating.model import FACTORS, ITEM_BIAS, USER_BIAS, Embedding, FoldIn, RatingModel

LEAST_ITEMS = 3  # that must share a feature for it to be used: fewer lets in id-like columns
PINNED = 1e-7  # the prior variance of a coordinate that must not move
COLD_PENALTY = 10.0  # of the ridge regression on attributes: more pulls new items towards the average one
COLD_ROUNDS = 20  # of coordinate descent: more helps only where attributes overlap heavily
BLIND_VARIANCE = 0.2  # of an item's bias, before any item has been rated


def base_vector(bias: int, rank: int) -> Floats:
    """No bias and no factors, but the 1 that the other side's bias is multiplied by."""
    vector = np.zeros(padded(FACTORS.start + rank), np.float32)
    vector[ITEM_BIAS if bias == USER_BIAS else USER_BIAS] = 1
    return vector


def constant(base: Floats) -> Embedding:
    """An embedding that knows no features."""
    return Embedding(Encoder(), np.zeros((0, len(base)), np.float32), base)


class ModelBuilder:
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
            columns, residuals = Csr.of((self.attributes * weights).T), (vectors - base) * weights
            groups, penalties = np.zeros(len(table), np.int32), np.full_like(table[:1], COLD_PENALTY)
            for _ in range(COLD_ROUNDS):
                gibbs.draw_features(columns, groups, penalties, table[:0], table, residuals)
        return base, table


def _copy(table: Floats) -> Floats:
    copy = aligned(*table.shape)
    copy[:] = table
    return copy
