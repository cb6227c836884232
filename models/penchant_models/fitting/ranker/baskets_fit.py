"""Fits the weights of `Baskets`. A basket is a user's events of one type in one visit."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from penchant_models.data import Actions, Csr, Floats, Longs, Mask
from penchant_models.fitting.base import Tick
from penchant_models.fitting.ranker.co_occurrences import CoOccurrences
from penchant_models.fitting.ranker.item_item_fit import renumbered, slim
from penchant_models.kernels.history import SESSION
from penchant_models.parallel import PartitionedActions
from penchant_models.retrieval.baskets import Baskets
from penchant_models.retrieval.history import ActionTypes

RIDGE, RIDGE_SHARE = 30, 0.4  # as in `item_item_fit`
# Where a smaller share of a type's events have company in their visit, all of a user's make one basket.
LEAST_ACCOMPANIED = 0.3
MORE_VISITS = 1.5  # than users; with fewer, and one type of action, baskets are much the same as histories


def fit_baskets(actions: PartitionedActions, counts: Floats, types: ActionTypes, tick: Tick) -> Baskets:
    by_count, matrices = np.argsort(-counts, kind="stable").astype(np.int32), []
    numbers = np.argsort(by_count).astype(np.int32)
    for kind in range(1, len(types.names) + 1):
        tick(0)
        users = actions.where(actions.parts.persist(_of_type, kind))
        visits = PartitionedActions.of(users.parts.persist(_visits), len(counts))
        lengths = visits.lengths
        baskets = visits if lengths[lengths > 1].sum() >= LEAST_ACCOMPANIED * len(users) else users
        if len(users) == len(actions) and len(baskets.lengths) < MORE_VISITS * len(users.lengths):
            return Baskets.none()
        matrix = sparse.csr_array((len(counts), len(counts)), dtype="f")
        if (baskets.lengths > 1).any():
            pairs = CoOccurrences(baskets, numbers, types)
            matrix = renumbered(slim(pairs, RIDGE, RIDGE_SHARE)[0], pairs.mass, by_count)
        matrices.append(matrix[numbers])
    return Baskets(Csr.of(sparse.vstack(matrices, "csr")).frozen()) if matrices else Baskets.none()


def _of_type(actions: Actions, kind: int) -> Mask:
    return np.asarray(actions.types == kind)


def _visits(actions: Actions) -> Actions:
    """With each visit as a user of its own."""
    pauses: Longs = np.flatnonzero(np.diff(actions.times) > SESSION) + 1
    return replace(actions, offsets=np.append(np.union1d(actions.offsets[:-1], pauses), len(actions)))
