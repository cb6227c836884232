"""The users and the items of the factorization machine's sampler. One class serves both."""

from itertools import pairwise
from operator import attrgetter

import numpy as np
from scipy import sparse

from penchant_models.data import Csr, Floats, Indices, Longs
from penchant_models.fitting.base import initial_vectors
from penchant_models.fitting.fm import audience
from penchant_models.fitting.fm.side_part import SidePart
from penchant_models.fitting.gaussian import Seed, draw_gaussians
from penchant_models.fitting.svdpp import ImplicitFeedback, column_squares
from penchant_models.kernels import gibbs
from penchant_models.kernels.gibbs import ContextState
from penchant_models.kernels.simd import aligned
from penchant_models.parallel import Handle, PartitionedCsr
from penchant_models.parallel.csr import gathered
from penchant_models.rating.cold_start import base_vector
from penchant_models.rating.model import FACTORS, ITEM_BIAS, USER_BIAS

HISTORY_POWER = 0.5  # n rated items weigh n^-0.5 each, as in SVD++; at 1 a long history says no more than a short one
ITEM_PADDING = 10  # is added to an item's n: more lets the raters of a rarely rated item say less about it
PRIOR_SHAPE, PRIOR_RATE = 1.0, 0.1  # of the Gamma priors on precisions
POOLED_SHAPE = 2.0  # of the prior that a group of features' factors share: more makes their precisions more alike
LEAST_RATE = 1e-4  # of that prior, so that the precision of a useless group stays finite
NOISE_SHAPE = 10.0  # of the Gamma prior on a user's noise precision: the typical noise counts as 20 of their ratings
LEAST_NOISE = 0.01  # a variance that every rating adds, so that equal ratings cannot make a precision infinite

# Where the chain starts. Rows start loose, because a factor that is squeezed out early takes very long to come back.
INITIAL_SPREAD, ROW_PRECISION, FEATURE_PRECISION = 0.1, 10.0, 150.0
# The items' implicit features start looser. With many users their precision moves slowly, and from higher it would not
# settle during validation, whose fold-in settings would then not suit the final model.
RATER_PRECISION = 30.0

SENSITIVITY_PRECISIONS = 25.0, 200.0  # of a user's factor on the items' biases, and of what a feature adds to it


def draw_precision(count: int, squares: Floats, random: np.random.Generator) -> Floats:
    """For each column, the precision of a zero-mean Gaussian that gave `count` values with that sum of squares."""
    gammas = random.standard_gamma(PRIOR_SHAPE + count / 2, len(squares), np.float32)
    return np.asarray(gammas / (PRIOR_RATE + squares / 2))


def draw_pooled_precision(table: Floats, previous: Floats, rank: int, random: np.random.Generator) -> Floats:
    """`draw_precision` for a group of features. The factors' prior is centred on the mean of their `previous` ones.

    A group has too few values to overrule a fixed prior, which would give even useless features a sizeable effect.
    """
    factors, squares = slice(FACTORS.start, FACTORS.start + rank), column_squares(table)
    precision = draw_precision(len(table), squares, random)
    rate = POOLED_SHAPE / previous[factors].mean() + LEAST_RATE
    gammas = random.standard_gamma(POOLED_SHAPE + len(table) / 2, rank, np.float32)
    precision[factors] = gammas / (rate + squares[factors] / 2)
    return precision


class Side:
    """Row r has the vector x_r ~ N(base + Σ_f x_rf v_f, diag(λ)⁻¹), and each group of features has its own λ for v.

    The features in `table` are the row's attributes, and for an item, those of its `Audience`. The last group,
    `implicit`, is the other side's rows that it shares a rating with. A user also has a noise precision, and a learned
    factor on the item's bias. The rows and the implicit features stay on the executors.
    """

    def __init__(self, attributes: sparse.csr_array, groups: Indices, others: int, bias: int, rank: int, key: Seed):
        self.attributes, self.others, self.rank = attributes, others, rank
        self.is_users, self.free = bias == USER_BIAS, (bias, FACTORS.start + rank)
        sizes = [*np.bincount(groups), *([] if self.is_users else audience.GROUPS)]
        self.groups = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
        self.spans = list(pairwise(np.cumsum([0, *sizes])))
        self.base = base_vector(bias, rank)
        count, width = attributes.shape[0], len(self.base)
        self.moving = np.zeros(width, np.float32)
        self.moving[slice(*self.free)] = 1
        self.table = aligned(len(self.groups), width)
        self.precision = np.full(width, ROW_PRECISION, np.float32)
        self.feature_precisions = np.full((len(sizes) + 1, width), FEATURE_PRECISION, np.float32)
        if not self.is_users:
            self.feature_precisions[-1] = RATER_PRECISION
        self._hold_sensitivity()
        self.weights = np.ones(count, np.float32)  # the noise precisions
        vectors = initial_vectors(count, bias, rank, INITIAL_SPREAD, np.random.default_rng(key))
        self._fetched = [vectors, aligned(others, width)]

    @property
    def noise(self) -> float:
        """The variance of a typical user's errors."""
        return 1 / float(self.weights.mean())

    def vectors(self) -> Floats:
        return gathered(self.rows, attrgetter("vectors"))

    def means(self) -> Floats:
        return gathered(self.rows, attrgetter("means"))

    def take(self, rows: Longs) -> Floats:
        """The vectors of some rows, which must be in rising order."""
        return gathered(self.rows, SidePart.take, rows)

    def fetch_state(self) -> None:
        """Takes the chain's state from the executors, so that they can drop their ratings before `move_to`."""
        self._fetched = [self.vectors(), self.implicit.table()]
        del self.rows, self.implicit, self.ratings

    def move_to(self, ratings: PartitionedCsr, others: PartitionedCsr, derived: Floats | None = None) -> None:
        """`derived` are the features that depend on the ratings."""
        vectors, implicit = self._fetched
        self._fetched.clear()
        self.ratings, self.counts, features = ratings, ratings.counts, self.attributes
        lengths = self.counts if self.is_users else self.counts + ITEM_PADDING
        self.implicit = ImplicitFeedback(lengths, others, HISTORY_POWER, implicit)
        if derived is not None:
            features = sparse.hstack([features, sparse.csr_array(derived)])
        self.columns = self.implicit.parts[0].put(Csr.of(features.T))
        means = aligned(*vectors.shape)
        means[:] = features @ self.table + self.base
        self.implicit.add_to(means)
        self.rows = ratings.parts.persist(SidePart, ratings.spans, *map(ratings.shares, (vectors, means, self.weights)))

    def draw_rows(self, other: Side, context_rows: ContextState, key: Seed) -> None:
        halves = (self.counts / 2 if self.is_users else np.empty(0)).astype(np.float32)
        gammas = np.random.default_rng((*key, 1)).standard_gamma(NOISE_SHAPE + halves, dtype=np.float32)
        noise = map(self.ratings.shares, (gammas, NOISE_SHAPE * self.noise + LEAST_NOISE * halves))
        prior = self.precision[None], self.free
        self.weights = np.concatenate(
            self.rows.compute(SidePart.draw, list(other.rows), context_rows, prior, *noise, key)
        )

    def draw_prior(self, key: Seed) -> None:
        """Draws the base, the features' vectors and the precisions, given the rows."""
        random, count = np.random.default_rng(key), len(self.counts)
        spreads, penalties = self.moving * self.precision**-0.5, self.feature_precisions / self.precision
        residuals = self.columns.persist(_residuals, list(self.rows))
        self.base += residuals.compute(
            _shift, spreads * random.standard_normal(len(spreads), np.float32), self.is_users
        )
        gaussians = draw_gaussians(self.table, ((*key, 1), spreads))
        self.table = self.columns.compute(_draw_table, self.groups, penalties, gaussians, self.table, residuals)
        residuals = self.implicit.regress(penalties[-1], residuals, ((*key, 2), spreads))

        for span, precision in zip(self.spans, self.feature_precisions, strict=False):
            precision[:] = draw_pooled_precision(self.table[slice(*span)], precision, self.rank, random)
        self.feature_precisions[-1] = draw_precision(self.others, self.implicit.squares(), random)
        self.precision = draw_precision(count, residuals.compute(column_squares), random)
        self._hold_sensitivity()
        self.rows.compute(SidePart.restore_means, [residuals])

    def _hold_sensitivity(self) -> None:
        """Left to learn these precisions, the chain drifts to where one product stands in for both biases."""
        if self.is_users:
            self.precision[ITEM_BIAS], self.feature_precisions[:, ITEM_BIAS] = SENSITIVITY_PRECISIONS


def _residuals(_: object, rows: list[Handle[SidePart]]) -> Floats:
    return gathered(rows, SidePart.residuals)


def _shift(residuals: Floats, gaussian: Floats, is_users: bool) -> Floats:
    """Draws how far the base moves, and takes that out of the residuals.

    The users' factor on the items' biases stays centred on 1, or it and those biases would trade scale without end.
    """
    count = len(residuals) + 1
    shift: Floats = np.einsum("ij->j", residuals) / count + gaussian / count**0.5
    if is_users:
        shift[ITEM_BIAS] = 0
    residuals -= shift
    return shift


def _draw_table(
    columns: Csr,
    groups: Indices,
    penalties: Floats,
    gaussians: Floats,
    table: Floats,
    residuals: Floats,
) -> Floats:
    gibbs.draw_features(columns, groups, penalties, gaussians, table, residuals)
    return table
