"""Item features that say how many users rated an item, and what kind of user."""

import numpy as np
from scipy.sparse import csr_array

from penchant_models.data import Floats, Ratings
from penchant_models.parallel import PartitionedRatings

AXES = 16  # more tells finer audiences apart, but each is one more feature of every item
ROUNDS = 6  # of subspace iteration: each is a pass over the ratings
PADDING = 10  # ratings at which an item's audience counts half: fewer trusts those of rarely rated items more
GROUPS = 1, AXES  # the sizes of the groups of features


class Audience:
    """The log of an item's count of ratings, and its direction among the top singular vectors of who rated what.

    The implicit features hold the same facts, but they have one prior, under which the few strong patterns among the
    raters count too little and the many chance ones too much.
    """

    def __init__(self, ratings: PartitionedRatings, seed: int) -> None:
        self.axes = np.random.default_rng(seed).standard_normal((len(ratings.item_counts), AXES), np.float32)
        for _ in range(ROUNDS):
            self.axes = _whitened(product := _gram_times(ratings, self.axes), product)

    def features(self, ratings: PartitionedRatings) -> Floats:
        """The axes stay as they were found, so that a chain can go on with more ratings."""
        counts = ratings.item_counts.astype(np.float32)
        logs, places = np.log1p(counts), _whitened(_gram_times(ratings, self.axes), self.axes)
        places /= np.maximum(np.linalg.norm(places, axis=1, keepdims=True), 1e-6)
        places -= counts @ places / counts.sum()
        places *= (counts / (counts + PADDING))[:, None]
        return np.column_stack(((logs - logs.mean()) / max(logs.std(), 0.1), places))


def _gram_times(ratings: PartitionedRatings, axes: Floats) -> Floats:
    """BᵀB × `axes`, where B marks who rated what, scaled so that busy users and popular items do not dominate."""
    scales = (ratings.item_counts[:, None] + PADDING).astype(np.float32) ** -0.25
    return np.asarray(scales * np.sum(ratings.parts.compute(_through_users, scales * axes), axis=0))


def _through_users(ratings: Ratings, by_item: Floats) -> Floats:
    counts = np.diff(ratings.offsets)
    marks = np.ones(len(ratings), np.float32), ratings.items, ratings.offsets.astype(np.int32)
    rated = csr_array(marks, (len(counts), len(by_item)))
    return np.asarray(rated.T @ (rated @ by_item / np.maximum(counts, 1).astype(np.float32)[:, None]))


def _whitened(table: Floats, other: Floats) -> Floats:
    """`table` × (otherᵀ table)^-½, leaving out the directions in which that product is no more than rounding."""
    values, vectors = np.linalg.eigh(other.T.astype(np.float64) @ table)
    kept = values > 1e-6 * values[-1]
    return np.asarray(table @ (vectors[:, kept] * values[kept] ** -0.5 @ vectors[:, kept].T), np.float32)
