"""Adds up a history's rows of the link matrix, and finds the items with the highest affinity."""

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.lanes import kernel


@kernel
def add_rows(rows: Indices, weights: Floats, starts: Longs, targets: Indices, links: Floats, sums: Floats) -> None:
    for term in range(len(rows)):
        for at in range(starts[rows[term]], starts[rows[term] + 1]):
            sums[targets[at]] += weights[term] * links[at]
