"""Implicit feedback as in SVD++ (Koren 2008): regresses one side's vectors on who rated what, for `fm` and `cpmf`."""

from operator import attrgetter

import numpy as np
from scipy.sparse import csc_array

from penchant_models.data import Csr, Floats, Longs
from penchant_models.fitting.gaussian import GaussianStream, draw_gaussians
from penchant_models.kernels import gibbs
from penchant_models.kernels.gibbs import CsrRatings
from penchant_models.parallel import Handle, PartitionedCsr
from penchant_models.parallel.csr import gathered


class ImplicitFeedback:
    """A row with n ratings has the feature of each row on their other side, with the value n^-power.

    `counts` are the rows' n. The features' vectors start as `table`, and stay with the `others`' ratings.
    """

    def __init__(self, counts: Longs, others: PartitionedCsr, power: float, table: Floats) -> None:
        weights = (np.maximum(counts, 1) ** -float(power)).astype(np.float32)
        self.parts = others.parts.persist(_Features, others.spans, others.shares(table), weights, others.repeats)

    def table(self) -> Floats:
        return gathered(self.parts, attrgetter("table"))

    def squares(self) -> Floats:
        return np.asarray(np.sum(self.parts.compute(_Features.squares), axis=0))

    def add_to(self, means: Floats) -> None:
        for part in self.parts:
            means += part.compute(_Features.product, len(means))

    def regress(self, penalty: Floats, residuals: Handle[Floats], noise: GaussianStream) -> Handle[Floats]:
        """`sampling.draw_features`, or with no `noise`, a round of ridge regression. It gives the new residuals.

        Each feature needs the residuals that the one before it left, so those pass through the executors in turn.
        """
        for part in self.parts:
            residuals = part.persist(_Features.regress, penalty, [residuals], noise)
        return residuals


def column_squares(table: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", table, table))


class _Features:
    def __init__(self, ratings: CsrRatings, span: slice, table: Floats, weights: Floats, repeats: bool) -> None:
        self.first, self.table = span.start, table
        self.columns = Csr(ratings.offsets, ratings.others, weights[ratings.others])
        if repeats:
            matrix = self._matrix(len(weights)).copy()
            matrix.sum_duplicates()
            self.columns = Csr.of(matrix.T)

    def squares(self) -> Floats:
        return column_squares(self.table)

    def product(self, height: int) -> Floats:
        return np.asarray(self._matrix(height) @ self.table)

    def regress(self, penalty: Floats, passed: list[Handle[Floats]], noise: GaussianStream) -> Floats:
        residuals, groups = gathered(passed, np.asarray), np.zeros(len(self.table), np.int32)
        gaussians = draw_gaussians(self.table, noise, self.first)
        gibbs.draw_features(self.columns, groups, penalty[None], gaussians, self.table, residuals)
        return residuals

    def _matrix(self, height: int) -> csc_array:
        offsets, rows, values = self.columns
        return csc_array((values, rows, offsets.astype(np.int32)), (height, len(self.table)))
