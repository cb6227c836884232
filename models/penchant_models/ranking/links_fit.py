"""Fits the links from X, the users × items matrix of weights exp(z / 4) of the standardised ratings.

No items × items matrix is ever held whole: rows are built one at a time, in shards, and only their largest entries are
kept. The one dense block, among the most rated items, has a fixed greatest size.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from penchant_models import shards
from penchant_models.data import Floats, Indices, Ratings
from penchant_models.kernels.affinity import MATRICES, RANKS
from penchant_models.kernels.neighbours import WINDOW, Histories, Rows, find_neighbours, place_in_order, regress
from penchant_models.ranking.history import Levels, current
from penchant_models.ranking.links import Links
from penchant_models.ranking.table import Table

BLOCK = 4096  # items among which the regression knows every pair
HEAD = 1024  # items in the low-rank term
REGRESSORS = 200
LONGEST_ROW = 130  # of the regression
ROW = 60  # links kept from an item in each of the other matrices
ROOM_PER_RATING, ROOM_PER_ROOT = 12, 22  # rarely rated items keep fewer, so that memory follows the ratings
RIDGE, RIDGE_SHARE = 100, 0.2
LEAST_ORDERED = 0.05  # the share of ratings with a usable order below which sequence links would only slow serving
_NO_BLOCK = np.zeros((0, 0), np.float32)


def fit_links(ratings: Ratings, size: int, levels: Levels) -> Links:
    by_count = np.argsort(-np.bincount(ratings.items, minlength=size), kind="stable").astype(np.int32)
    numbers = np.argsort(by_count).astype(np.int32)
    data = _histories(ratings.where(current(ratings)), numbers, levels)
    mass = np.bincount(data.items, data.weights, size).astype(np.float32)
    block = np.zeros((min(size, HEAD),) * 2, np.float32)
    ordered = np.mean(data.ties <= WINDOW) >= LEAST_ORDERED
    matrices = [
        _trimmed(_matrix(_regression(data)).T.tocsr()),
        _rates(data, mass + 3, power=0.5, block=block),
        *(
            _rates(data, mass + 10, way) if ordered else sparse.csr_array((size, size), dtype=np.float32)
            for way in (1, -1)
        ),
    ]
    del data
    for matrix in matrices:
        matrix.data /= mass @ matrix.sum(axis=1) / mass.sum() or 1
        matrix.indices[:] = by_count[matrix.indices]
    stacked = sparse.vstack(matrices, "csr")
    matrices.clear()
    table = Table.of(stacked[(numbers[:, None] + size * np.arange(MATRICES)).ravel()])
    return Links(table, by_count[:HEAD], np.where(numbers < HEAD, numbers, np.int32(-1)), *_low_rank(block, mass))


def _histories(ratings: Ratings, numbers: Indices, levels: Levels) -> Histories:
    ratings = replace(ratings, items=numbers[ratings.items])
    weights = np.exp((ratings.values - levels.mean) / (4 * levels.deviation), dtype=np.float32)
    places, ties = np.empty_like(weights), np.empty_like(weights)
    place_in_order(ratings.offsets, ratings.times, places, ties)
    index = ratings.by_item(len(numbers))
    return Histories(ratings.offsets, ratings.users(), ratings.items, weights, places, ties, *index)


def _neighbours(data: Histories, most: int, direction: int, power: float, damping: Floats, block: Floats) -> Rows:
    counts = np.diff(data.item_starts)
    room = np.minimum(ROOM_PER_RATING * counts, ROOM_PER_ROOT * np.sqrt(counts)).astype(np.int64)
    starts = np.append(0, room.clip(1, most).cumsum())
    found = Rows(starts, np.zeros(starts[-1], np.int32), np.zeros(starts[-1], np.float32))
    spans = shards.split(data.item_starts)
    shards.run(lambda span: find_neighbours(*span, data, direction, float(power), damping, found, block), spans)
    return found


def _matrix(rows: Rows) -> sparse.csr_array:
    size = len(rows.starts) - 1
    starts = rows.starts.astype(np.int32) if rows.starts[-1] < 2**31 else rows.starts
    matrix = sparse.csr_array((rows.values, rows.columns, starts), (size, size))
    matrix.eliminate_zeros()
    return matrix


def _regression(data: Histories) -> Rows:
    """Row j regresses item j on the neighbours with the highest G_ij / √(G_ii + 10), where G = XᵀX.

    The weights are not negative, and weight i has the ridge penalty RIDGE + RIDGE_SHARE × G_ii.
    """
    squares = np.bincount(data.items, data.weights**2, len(data.item_starts) - 1).astype(np.float32)
    block = np.zeros((min(len(squares), BLOCK),) * 2, np.float32)
    gram = _neighbours(data, REGRESSORS, 0, 0, (squares + 10) ** -0.5, block)
    diagonal, solved = squares * (1 + RIDGE_SHARE) + RIDGE, np.zeros_like(gram.values)
    shards.run(lambda span: regress(*span, gram, block, diagonal, solved), shards.split(gram.starts))
    return gram._replace(values=solved)


def _trimmed(matrix: sparse.csr_array) -> sparse.csr_array:
    """A popular item is a regressor of nearly every other, and its weakest links would dominate the cost of serving."""
    for row in np.flatnonzero(np.diff(matrix.indptr) > LONGEST_ROW):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argpartition(values, -LONGEST_ROW)[:-LONGEST_ROW]] = 0
    matrix.eliminate_zeros()
    return matrix


def _rates(
    data: Histories, mass: Floats, direction: int = 0, power: float = 0, block: Floats = _NO_BLOCK
) -> sparse.csr_array:
    """How often j comes with i, divided by mass_i × mass_j^0.3 so that popular items do not take every place."""
    damping = mass**-0.3
    matrix = _matrix(_neighbours(data, ROW, direction, power, damping, block))
    matrix.data *= damping[matrix.indices] / mass.repeat(np.diff(matrix.indptr))
    return matrix


def _low_rank(block: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """D V and Vᵀ D⁻¹, where V holds the leading eigenvectors of D W D, W is the block, and D damps popular items."""
    size, rank = len(block), min(len(block), RANKS[-1])
    damping = ((mass[:size] + 10) ** -0.25)[:, None]
    vectors = np.zeros((size, RANKS[-1]), np.float32)
    values, leading = linalg.eigh(damping * block * damping.T, subset_by_index=(size - rank, size - 1))
    vectors[:, :rank] = (leading * (values > 1e-4 * values[-1]))[:, ::-1]
    return vectors * damping, np.ascontiguousarray((vectors / damping).T)
