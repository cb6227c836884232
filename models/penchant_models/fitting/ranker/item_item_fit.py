"""Fits the item-item weights from X, the users × items matrix of the actions' weights.

No items × items matrix is ever held whole: rows are built one at a time, in shards, and only their largest entries are
kept. The one dense block, among the most rated items, has a fixed greatest size.
"""

import numpy as np
from scipy import linalg, sparse

from penchant_models.data import Csr, Floats, Indices
from penchant_models.fitting.base import Tick
from penchant_models.fitting.ranker.co_occurrences import ANY_ORDER, CoOccurrences, Search
from penchant_models.kernels.affinity import MATRICES, RANKS
from penchant_models.kernels.neighbours import Order, regress
from penchant_models.kernels.simd import aligned, padded
from penchant_models.parallel import PartitionedActions, shards
from penchant_models.retrieval.history import ActionTypes
from penchant_models.retrieval.item_item import EVEN_MIX, ItemItem

BLOCK = 4096  # items among which the regression knows every pair; memory grows with its square
HEAD = 1024  # items in the low-rank term and in EASE, all of which every list passes over
REGRESSORS = 200  # for each item: more is closer to the full regression, at a cost that grows with its square
LONGEST_ROW = 130  # weights kept from an item in the regression: more is more exact, and slows every list
ROW = 60  # the same for each of the other matrices
RIDGE, RIDGE_SHARE = 100, 0.2  # more turns the regression into plain co-occurrence; less overfits rare items
EASE_RIDGE, EASE_SHARE = 60, 0.05  # the same for EASE
ORDERS = Order.of(1, 5.0), Order.of(-1, 5.0), Order.of(1, 0.7)  # of AFTER, BEFORE and NEXT
LEAST_ORDERED = 0.05  # the share of actions with a usable order below which sequence weights only slow serving


def fit_item_item(actions: PartitionedActions, counts: Floats, types: ActionTypes, tick: Tick) -> ItemItem:
    """`counts` are each item's users."""
    by_count = np.argsort(-counts, kind="stable").astype(np.int32)
    numbers, size = np.argsort(by_count).astype(np.int32), len(by_count)
    pairs = CoOccurrences(actions, numbers, types)
    mass = pairs.mass
    tick(0.1)
    regression, gram = slim(pairs, RIDGE, RIDGE_SHARE)
    matrices, dense = [regression], _ease(gram[:HEAD, :HEAD])
    tick(0.6)
    together, block = _rates(pairs, mass + 3, power=0.5, block=HEAD)
    matrices.append(together)
    if len(actions) > 1.02 * counts.sum() and types.names:
        pairs = CoOccurrences(actions, numbers, types, repeats=True)
    for order in ORDERS:
        tick(0.8)
        ordered = pairs.ordered >= LEAST_ORDERED
        matrices.append(
            _rates(pairs, pairs.mass + 10, order)[0] if ordered else sparse.csr_array((size, size), dtype="f")
        )
    del pairs, together, regression, gram
    stacked = sparse.vstack([renumbered(matrix, mass, by_count) for matrix in matrices], "csr")
    matrices.clear()
    table = Csr.of(stacked[(numbers[:, None] + size * np.arange(MATRICES)).ravel()]).frozen()
    return ItemItem(table, EVEN_MIX, by_count[:HEAD], *_low_rank(block, mass), dense)


def renumbered(matrix: sparse.csr_array, mass: Floats, by_count: Indices) -> sparse.csr_array:
    """In place: the columns get the items' own numbers, and a typical row adds up to 1."""
    matrix.data /= mass @ matrix.sum(axis=1) / mass.sum() or 1
    matrix.indices[:] = by_count[matrix.indices]
    return matrix


def _matrix(rows: Csr) -> sparse.csr_array:
    size = len(rows.starts) - 1
    starts = rows.starts.astype(np.int32) if rows.starts[-1] < 2**31 else rows.starts
    matrix = sparse.csr_array((rows.values, rows.columns, starts), (size, size))
    matrix.eliminate_zeros()
    return matrix


def slim(pairs: CoOccurrences, ridge: float, share: float) -> tuple[sparse.csr_array, Floats]:
    """SLIM: column j regresses item j on the neighbours with the highest G_ij / √(G_ii + 10), where G = XᵀX.

    The weights are not negative, and weight i has the ridge penalty ridge + share × G_ii.
    It also gives the block of G.
    """
    roots = np.sqrt(pairs.squares + 10)
    gram, block = pairs.largest(Search(REGRESSORS, 1 / roots, block=BLOCK))
    gram.values[:] *= roots[gram.columns]
    diagonal, solved = pairs.squares * (1 + share) + ridge, np.zeros_like(gram.values)
    shards.run(lambda span: regress(*span, gram, block, diagonal, solved), shards.split(gram.starts))
    return _trimmed(_matrix(gram._replace(values=solved)).T.tocsr()), block


def _ease(gram: Floats) -> Floats:
    """EASE (Steck 2019): the ridge regression of each item on all the others, in closed form, with padded rows."""
    inverse = linalg.inv(gram + np.diag(EASE_RIDGE + EASE_SHARE * gram.diagonal()))
    weights = aligned(len(gram), padded(len(gram)))
    weights[:, : len(gram)] = -inverse / inverse.diagonal()
    np.fill_diagonal(weights, 0)
    return weights


def _trimmed(matrix: sparse.csr_array) -> sparse.csr_array:
    """A popular item is a regressor of nearly every other, and its weakest weights would make serving slow."""
    for row in np.flatnonzero(np.diff(matrix.indptr) > LONGEST_ROW):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argpartition(values, -LONGEST_ROW)[:-LONGEST_ROW]] = 0
    matrix.eliminate_zeros()
    return matrix


def _rates(
    pairs: CoOccurrences, mass: Floats, order: Order = ANY_ORDER, power: float = 0, block: int = 0
) -> tuple[sparse.csr_array, Floats]:
    """How often j comes with i, divided by mass_i × mass_j^0.3 so that popular items do not take every place."""
    rows, sums = pairs.largest(Search(ROW, mass**-0.3, order, power, block))
    matrix = _matrix(rows)
    matrix.data /= mass.repeat(np.diff(matrix.indptr))
    return matrix, sums


def _low_rank(block: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """PureSVD: D V and D⁻¹ V, for the leading eigenvectors V of D W D. W is the block; D damps popular items."""
    size, rank = len(block), min(len(block), RANKS[-1])
    damping = ((mass[:size] + 10) ** -0.25)[:, None]
    vectors = np.zeros((size, RANKS[-1]), np.float32)
    values, leading = linalg.eigh(damping * block * damping.T, subset_by_index=(size - rank, size - 1))
    vectors[:, :rank] = (leading * (values > 1e-4 * values[-1]))[:, ::-1]
    return vectors * damping, vectors / damping
