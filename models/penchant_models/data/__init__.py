"""Ids, ratings, events and features, as the models take them."""

from penchant_models.data.actions import Actions
from penchant_models.data.arrays import Floats, Indices, Longs, Mask
from penchant_models.data.dataset import Dataset, Description, Event, Row
from penchant_models.data.ids import IdMap
from penchant_models.data.ratings import Features, Ratings, Scale
from penchant_models.data.sparse import Csr

__all__ = [
    "Actions",
    "Csr",
    "Dataset",
    "Description",
    "Event",
    "Features",
    "Floats",
    "IdMap",
    "Indices",
    "Longs",
    "Mask",
    "Ratings",
    "Row",
    "Scale",
]
