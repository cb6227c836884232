"""Runs work on threads or on a cluster, over partitioned ratings."""

from penchant_models.parallel.actions import PartitionedActions
from penchant_models.parallel.csr import PartitionedCsr
from penchant_models.parallel.executor import Handle, Handles, Local, PerExecutor
from penchant_models.parallel.partitioned import PartitionedDataset, PartitionedRatings

__all__ = [
    "Handle",
    "Handles",
    "Local",
    "PartitionedActions",
    "PartitionedCsr",
    "PartitionedDataset",
    "PartitionedRatings",
    "PerExecutor",
]
