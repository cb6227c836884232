"""Ids, ratings and features, as the models take them."""

from penchant_models.data.arrays import Floats, Indices, Longs, Mask
from penchant_models.data.dataset import Dataset, Row
from penchant_models.data.ids import IdMap
from penchant_models.data.ratings import Features, Ratings, Scale
from penchant_models.data.sparse import Csr

__all__ = ["Csr", "Dataset", "Features", "Floats", "IdMap", "Indices", "Longs", "Mask", "Ratings", "Row", "Scale"]
