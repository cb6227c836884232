"""Spread ratings, grouped by user or by item, and the regression on who rated what that `fm` and `cpmf` share."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csc_array
from scipy.special import ndtri

from penchant_models.data import Floats, Indices, Longs, Ratings, grouped
from penchant_models.hosts import Each, Parts
from penchant_models.kernels import sampling
from penchant_models.link import Response
from penchant_models.spread import Columns, Spread, by_items

Key = tuple[int, ...]  # names a random stream
Matrix = tuple[Longs, Indices, Floats]  # sparse, by column
Noise = tuple[Key, Floats] | None  # a stream, and the spread of each coordinate's shocks

_QUANTILES: Floats = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


class Group(NamedTuple):
    """The ratings of a span of one side's rows."""

    offsets: Longs
    others: Indices
    targets: Floats
    contexts: Indices  # empty if the model has no context features

    def rows(self) -> Indices:
        """The row of each rating, counted from the start of the span."""
        return np.arange(len(self.offsets) - 1, dtype=np.int32).repeat(np.diff(self.offsets))


@dataclass(frozen=True)
class Groups:
    parts: Parts[Group]
    spans: Each[slice]
    counts: Longs
    repeats: bool  # whether a user may have rated an item more than once

    @classmethod
    def by_user_and_item(cls, ratings: Spread, response: Response, situated: bool) -> tuple[Self, Self]:
        users, repeats = ratings.parts.derive(_by_user, response, situated), len(ratings.context_table) > 1
        items = by_items(users.derive(_columns, ratings.first_users, situated), ratings.item_counts, _by_item)
        return cls(users, ratings.spans, np.diff(ratings.offsets), repeats), cls(*items, ratings.item_counts, repeats)

    def shares(self, rows: Floats) -> Each[Floats]:
        """Each host's own rows, as views."""
        return Each(rows[span] for span in self.spans)


class Implicit:
    """The matrix in which each of a row's n ratings adds n^-power to the column of the row on its other side.

    `counts` are the rows', and `columns` are the other side's groups.
    """

    def __init__(self, counts: Longs, columns: Groups, power: float) -> None:
        weights = (np.maximum(counts, 1) ** -float(power)).astype(np.float32)
        self.parts, self.spans = columns.parts.derive(_matrix, weights, columns.repeats), columns.spans

    def add_product(self, table: Floats, sums: Floats) -> None:
        """sums += matrix @ table"""
        for part, span in zip(self.parts, self.spans, strict=True):
            sums += part.ask(_product, table[span], len(sums))

    def regress(self, penalty: Floats, table: Floats, residuals: Floats, noise: Noise) -> None:
        """`sampling.draw_features`, or with no `noise`, a round of ridge regression.

        Each column needs the residuals that the one before it left, so those pass through the hosts in turn.
        """
        passed = residuals
        for part, span in zip(self.parts, self.spans, strict=True):
            table[span], passed = part.ask(_regress, span.start, penalty, table[span], passed, noise)
        residuals[:] = passed


def draw_normals(like: Floats, key: Key, first: int) -> Floats:
    """Standard normals for the rows of a padded table from `first` on. They do not depend on how it is divided.

    Each looks up 16 random bits. On sparse data NumPy's own generator would take a third of a sweep.
    """
    bits = np.random.PCG64(key).advance(first * like.shape[1] // 4).random_raw(like.size // 4)
    return _QUANTILES.take(np.asarray(bits).view(np.uint16), mode="wrap").reshape(like.shape)


def draw_shocks(like: Floats, noise: Noise, first: int = 0) -> Floats:
    if noise is None:
        return like[:0]
    shocks = draw_normals(like, noise[0], first)
    shocks *= noise[1]
    return shocks


def _by_user(ratings: Ratings, response: Response, situated: bool) -> Group:
    contexts = ratings.contexts if situated else ratings.contexts[:0]
    return Group(ratings.offsets, ratings.items, response.standardise(ratings.values), contexts)


def _columns(group: Group, first: int, situated: bool) -> Columns:
    return [group.others, group.rows() + np.int32(first), group.targets, *[group.contexts] * situated]


def _by_item(columns: Columns, span: slice) -> Group:
    items, users, targets, *contexts = columns
    offsets, order = grouped(items, span.stop)
    return Group(
        offsets[span.start :], users[order], targets[order], contexts[0][order] if contexts else order[:0].copy()
    )


def _matrix(group: Group, weights: Floats, repeats: bool) -> Matrix:
    parts = weights[group.others], group.others, group.offsets
    if repeats:
        matrix = csc_array(parts, (len(weights), len(group.offsets) - 1), copy=True)
        matrix.sum_duplicates()
        parts = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64)
    return parts[::-1]


def _product(matrix: Matrix, table: Floats, height: int) -> Floats:
    offsets, rows, values = matrix
    return np.asarray(csc_array((values, rows, offsets.astype(np.int32)), (height, len(table))) @ table)


def _regress(
    matrix: Matrix, first: int, penalty: Floats, table: Floats, residuals: Floats, noise: Noise
) -> tuple[Floats, Floats]:
    groups = np.zeros(len(table), np.int32)
    sampling.draw_features(matrix, groups, penalty[None], draw_shocks(table, noise, first), table, residuals)
    return table, residuals
