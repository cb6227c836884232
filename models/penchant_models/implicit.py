"""The regression of one side's vectors on who rated what, which `fm` and `cpmf` share."""

from operator import attrgetter

import numpy as np
from scipy.sparse import csc_array

from penchant_models.data import Floats, Longs
from penchant_models.groups import Group, Groups, gathered
from penchant_models.hosts import Kept
from penchant_models.kernels import sampling
from penchant_models.shocks import Noise, draw_shocks


class Implicit:
    """A row with n ratings has the feature of each row on their other side, with the value n^-power.

    `counts` are the rows' n. The features' vectors start as `table`, and stay with the `others`' ratings.
    """

    def __init__(self, counts: Longs, others: Groups, power: float, table: Floats) -> None:
        weights = (np.maximum(counts, 1) ** -float(power)).astype(np.float32)
        self.parts = others.parts.derive(_Features, others.spans, others.shares(table), weights, others.repeats)

    def table(self) -> Floats:
        return gathered(self.parts, attrgetter("table"))

    def squares(self) -> Floats:
        return np.asarray(np.sum(self.parts.ask(_Features.squares), axis=0))

    def add_to(self, means: Floats) -> None:
        for part in self.parts:
            means += part.ask(_Features.product, len(means))

    def regress(self, penalty: Floats, residuals: Kept[Floats], noise: Noise) -> Kept[Floats]:
        """`sampling.draw_features`, or with no `noise`, a round of ridge regression. It gives the new residuals.

        Each feature needs the residuals that the one before it left, so those pass from host to host.
        """
        for part in self.parts:
            residuals = part.derive(_Features.regress, penalty, [residuals], noise)
        return residuals


def column_squares(table: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", table, table))


class _Features:
    def __init__(self, ratings: Group, span: slice, table: Floats, weights: Floats, repeats: bool) -> None:
        self.first, self.table = span.start, table
        self.columns = ratings.offsets, ratings.others, weights[ratings.others]
        if repeats:
            matrix = self._matrix(len(weights)).copy()
            matrix.sum_duplicates()
            self.columns = matrix.indptr.astype(np.int64), matrix.indices, matrix.data

    def squares(self) -> Floats:
        return column_squares(self.table)

    def product(self, height: int) -> Floats:
        return np.asarray(self._matrix(height) @ self.table)

    def regress(self, penalty: Floats, passed: list[Kept[Floats]], noise: Noise) -> Floats:
        residuals, groups = gathered(passed, np.asarray), np.zeros(len(self.table), np.int32)
        shocks = draw_shocks(self.table, noise, self.first)
        sampling.draw_features(self.columns, groups, penalty[None], shocks, self.table, residuals)
        return residuals

    def _matrix(self, height: int) -> csc_array:
        offsets, rows, values = self.columns
        return csc_array((values, rows, offsets.astype(np.int32)), (height, len(self.table)))
