"""Rating models and a top-N ranker: arrays in, arrays out.

The names below are imported on first use, so that `config` and `report` load without NumPy or Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from penchant_models.config import Params, TrainConfig
from penchant_models.errors import ArtifactError, ModelError

if TYPE_CHECKING:
    from penchant_models.artifact import load, save
    from penchant_models.data import Dataset, Description, Row
    from penchant_models.recommender import Recommender
    from penchant_models.training.run import fit

__all__ = [
    "ArtifactError",
    "Dataset",
    "Description",
    "ModelError",
    "Params",
    "Recommender",
    "Row",
    "TrainConfig",
    "fit",
    "load",
    "save",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = (import_module(f"{__name__}.{home}") for home in ("data", "recommender", "artifact", "training.run"))
    return next(getattr(home, name) for home in homes if hasattr(home, name))
