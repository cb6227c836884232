"""Scores items for users who are already folded in."""

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.kernels.algebra import copy_item, dot, logistic
from penchant_models.kernels.jit import kernel
from penchant_models.kernels.simd import LANES, broadcast, load, total


@kernel
def score(vectors: Floats, added: Floats, items: Indices, user: Floats, offset: float, scores: Floats) -> None:
    """scores[j] = offset + user[0] · the vector of items[j]"""
    row = np.empty((1, vectors.shape[1]), np.float32)
    for j in range(len(items)):
        copy_item(row, 0, vectors, added, items[j])
        scores[j] = offset + dot(row, 0, user, 0)


@kernel
def score_variances(covariances: Floats, users: Indices, rows: Floats, variances: Floats) -> None:
    """variances[j] = rows[j]ᵀ Σ rows[j], where Σ is the covariance of users[j]."""
    width = rows.shape[1]
    for j in range(len(rows)):
        variance = 0.0
        for d in range(width):
            variance += rows[j, d] * dot(covariances, users[j] * width + d, rows, j)
        variances[j] = variance


@kernel
def apply_link(scores: Floats, steps: Floats, softness: float, low: float, high: float, ratings: Floats) -> None:
    """ratings[j] = low + (high − low) × the mean of σ((scores[j] − θ) / softness) over the 16 steps θ."""
    for j in range(len(scores)):
        share = total(logistic((broadcast(scores[j]) - load(steps, 0, 0)) * (1 / softness))) / LANES
        ratings[j] = low + (high - low) * share
