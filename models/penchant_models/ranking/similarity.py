"""How alike two items are, by their learned vectors and by their content."""

from collections.abc import Callable

import numpy as np

from penchant_models.data import Floats, Indices
from penchant_models.data.actions import RATING
from penchant_models.ranking.ranker import Ranker
from penchant_models.rating.model import FACTORS, RatingModel
from penchant_models.retrieval.item_item import vectors


def directions(ranker: Ranker, model: RatingModel | None, items: Indices) -> Floats:
    """Unit vectors, or zeros: the rating model's factors where most actions are ratings, and otherwise the ranker's."""
    counts = ranker.types.counts
    if model and 2 * counts[RATING] >= counts.sum():
        rows = model.rows(items)[:, FACTORS]
    else:
        rows = vectors(
            ranker.sequence_arrays.factors if len(ranker.sequences.items) else ranker.item_item.low_rank, items
        )
    return np.asarray(rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + np.float32(1e-9)))


def by_both(ranker: Ranker, model: RatingModel | None, items: Indices) -> Callable[[int], Floats]:
    """Gives each of the items' similarity to one other, from 0 to 1."""
    rows = directions(ranker, model, items)

    def alike(item: int) -> Floats:
        cosines: Floats = (rows @ directions(ranker, model, np.array([item], np.int32))[0]).clip(0)
        return (cosines + ranker.content.cosines(item, items)) / 2 if ranker.content else cosines

    return alike
