"""The users and the items of the factorization machine's sampler. One class serves both."""

from itertools import pairwise
from operator import attrgetter

import numpy as np
from scipy import sparse

from penchant_models.data import Floats, Indices, Longs
from penchant_models.fitted import FACTORS, ITEM_BIAS, USER_BIAS
from penchant_models.fm_rows import Rows
from penchant_models.groups import Groups, gathered
from penchant_models.hosts import Kept
from penchant_models.implicit import Implicit, column_squares
from penchant_models.kernels import sampling
from penchant_models.kernels.lanes import aligned
from penchant_models.shocks import Key, draw_shocks
from penchant_models.training import base_vector, by_column, initial_vectors

HISTORY_POWER = 0.5
PRIOR_SHAPE, PRIOR_RATE = 1.0, 0.1  # of the Gamma priors on precisions
NOISE_SHAPE = 10.0  # of the Gamma prior on a user's noise precision: the typical noise counts as 20 of their ratings
LEAST_NOISE = 0.01  # a variance that every rating adds, so that equal ratings cannot make a precision infinite

# Where the chain starts. Rows start loose, because a factor that is squeezed out early takes very long to come back.
INITIAL_SPREAD, ROW_PRECISION, FEATURE_PRECISION = 0.1, 10.0, 150.0
SENSITIVITY_PRECISIONS = 50.0, 300.0  # of a user's factor on the items' biases, and of what a feature adds to it


def draw_precision(count: int, squares: Floats, random: np.random.Generator) -> Floats:
    """For each column, the precision of a zero-mean Gaussian that gave `count` values with that sum of squares."""
    gammas = random.standard_gamma(PRIOR_SHAPE + count / 2, len(squares), np.float32)
    return np.asarray(gammas / (PRIOR_RATE + squares / 2))


class Side:
    """Row r has the vector x_r ~ N(base + Σ_f x_rf v_f, diag(λ)⁻¹), and each group of features has its own λ for v.

    The features in `table` are the row's attributes, and for an item, the log of its count of ratings. The last group,
    `implicit`, is the other side's rows that it shares a rating with. A user also has a noise precision, and the 1 that
    meets the item's bias is free to vary. The rows and the implicit features stay on the hosts.
    """

    def __init__(self, attributes: sparse.csr_array, groups: Indices, others: int, bias: int, rank: int, key: Key):
        self.attributes, self.others = attributes, others
        self.is_users, self.free = bias == USER_BIAS, (bias, FACTORS.start + rank)
        sizes = [*np.bincount(groups), *([] if self.is_users else [1])]
        self.groups = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
        self.spans = list(pairwise(np.cumsum([0, *sizes])))
        self.base = base_vector(bias, rank)
        count, width = attributes.shape[0], len(self.base)
        self.moving = np.zeros(width, np.float32)
        self.moving[slice(*self.free)] = 1
        self.table = aligned(len(self.groups), width)
        self.precision = np.full(width, ROW_PRECISION, np.float32)
        self.feature_precisions = np.full((len(sizes) + 1, width), FEATURE_PRECISION, np.float32)
        self._hold_sensitivity()
        self.weights = np.ones(count, np.float32)  # the noise precisions
        vectors = initial_vectors(count, bias, rank, INITIAL_SPREAD, np.random.default_rng(key))
        self._recalled = [vectors, aligned(others, width)]

    @property
    def noise(self) -> float:
        """The variance of a typical user's errors."""
        return 1 / float(self.weights.mean())

    def vectors(self) -> Floats:
        return gathered(self.rows, attrgetter("vectors"))

    def means(self) -> Floats:
        return gathered(self.rows, attrgetter("means"))

    def recall(self) -> None:
        """Takes the chain's state back from the hosts, so that they can drop their ratings before `move_to`."""
        self._recalled = [self.vectors(), self.implicit.table()]
        del self.rows, self.implicit, self.ratings

    def move_to(self, ratings: Groups, others: Groups) -> None:
        vectors, implicit = self._recalled
        self._recalled.clear()
        self.ratings, self.counts, features = ratings, ratings.counts, self.attributes
        self.implicit = Implicit(self.counts, others, HISTORY_POWER, implicit)
        if not self.is_users:
            logs = np.log1p(self.counts, dtype=np.float32)
            fame = (logs - logs.mean()) / max(logs.std(), 0.1)
            features = sparse.hstack([features, sparse.csr_array(fame[:, None])])
        self.columns = self.implicit.parts[0].beside(by_column(features))
        means = aligned(*vectors.shape)
        means[:] = features @ self.table + self.base
        self.implicit.add_to(means)
        self.rows = ratings.parts.derive(Rows, ratings.spans, *map(ratings.shares, (vectors, means, self.weights)))

    def draw_rows(self, other: "Side", occasions: tuple[Floats, Floats], key: Key) -> None:
        halves = (self.counts / 2 if self.is_users else np.empty(0)).astype(np.float32)
        gammas = np.random.default_rng((*key, 1)).standard_gamma(NOISE_SHAPE + halves, dtype=np.float32)
        noise = map(self.ratings.shares, (gammas, NOISE_SHAPE * self.noise + LEAST_NOISE * halves))
        prior = self.precision[None], self.free
        self.weights = np.concatenate(self.rows.ask(Rows.draw, list(other.rows), occasions, prior, *noise, key))

    def draw_prior(self, key: Key) -> None:
        """Draws the base, the features' vectors and the precisions, given the rows."""
        random, count = np.random.default_rng(key), len(self.counts)
        spreads, penalties = self.moving * self.precision**-0.5, self.feature_precisions / self.precision
        residuals = self.columns.derive(_residuals, list(self.rows))
        self.base += residuals.ask(_shift, spreads * random.standard_normal(len(spreads), np.float32))
        shocks = draw_shocks(self.table, ((*key, 1), spreads))
        self.table = self.columns.ask(_draw_table, self.groups, penalties, shocks, self.table, residuals)
        residuals = self.implicit.regress(penalties[-1], residuals, ((*key, 2), spreads))

        groups = [(stop - start, column_squares(self.table[start:stop])) for start, stop in self.spans]
        groups.append((self.others, self.implicit.squares()))
        self.feature_precisions = np.array([draw_precision(*group, random) for group in groups])
        self.precision = draw_precision(count, residuals.ask(column_squares), random)
        self._hold_sensitivity()
        self.rows.ask(Rows.settle, [residuals])

    def _hold_sensitivity(self) -> None:
        """Left to learn these precisions, the chain drifts to where one product stands in for both biases."""
        if self.is_users:
            self.precision[ITEM_BIAS], self.feature_precisions[:, ITEM_BIAS] = SENSITIVITY_PRECISIONS


def _residuals(_: object, rows: list[Kept[Rows]]) -> Floats:
    return gathered(rows, Rows.residuals)


def _shift(residuals: Floats, shock: Floats) -> Floats:
    """Draws how far the base moves, and takes that out of the residuals."""
    count = len(residuals) + 1
    shift: Floats = np.einsum("ij->j", residuals) / count + shock / count**0.5
    residuals -= shift
    return shift


def _draw_table(
    columns: tuple[Longs, Indices, Floats],
    groups: Indices,
    penalties: Floats,
    shocks: Floats,
    table: Floats,
    residuals: Floats,
) -> Floats:
    sampling.draw_features(columns, groups, penalties, shocks, table, residuals)
    return table
