"""What the trainers share: their interface, and the layout and starting values of their vectors."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.simd import aligned
from penchant_models.parallel import PartitionedRatings
from penchant_models.rating.cold_start import base_vector
from penchant_models.rating.model import FACTORS, FoldIn, RatingModel

Tick = Callable[[float], None]  # told the share of the work that is done


class Trainer(Protocol):
    def step(self) -> None:
        """One sweep or epoch."""

    def model(self) -> RatingModel:
        """The model as it stands. Later steps do not change it."""

    def move_to(self, ratings: PartitionedRatings) -> None:
        """Later steps learn from these ratings, which are of the same users and items."""


def free_columns(bias: int | None, rank: int) -> Indices:
    """The coordinates that one side learns: its bias, if it has one, and the factors."""
    return np.array([*([] if bias is None else [bias]), *range(FACTORS.start, FACTORS.start + rank)], np.int32)


def initial_vectors(count: int, bias: int, rank: int, spread: float, random: np.random.Generator) -> Floats:
    """Base vectors with small random factors."""
    base = base_vector(bias, rank)
    vectors = aligned(count, len(base))
    vectors[:] = base
    vectors[:, FACTORS][:, :rank] = random.standard_normal((count, rank), np.float32) * spread
    return vectors


def principal_axes(users: Floats, counts: Longs, rank: int) -> Floats:
    """A rotation of the factors to the users' principal axes, where a diagonal covariance fits them best."""
    rotation, factors = np.eye(users.shape[1], dtype=np.float32), slice(FACTORS.start, FACTORS.start + rank)
    moments = users[:, factors].T @ (users[:, factors] * counts.astype(np.float32)[:, None])
    if np.isfinite(moments).all():
        rotation[factors, factors] = np.linalg.eigh(moments)[1][:, ::-1]
    return rotation


def history_settings(counts: Longs, power: float) -> FoldIn:
    """The implicit vectors are only known to add up well for histories of the lengths that they were trained on."""
    shortest, longest = np.quantile(counts[counts > 0], (0.05, 1)).astype(int).tolist()
    return FoldIn(history_power=power, shortest=shortest, longest=longest)
