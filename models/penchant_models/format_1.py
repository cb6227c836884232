"""Converts the ranker of an artifact of format 1. Its rating models are stored as they are today."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from penchant_models.data import Csr, Floats
from penchant_models.data.features import Encoder
from penchant_models.kernels.affinity import MATRIX_NAMES
from penchant_models.kernels.history import LANE_NAMES, Levels
from penchant_models.kernels.signals import ITEM, TRAITS
from penchant_models.ranking import Ranker
from penchant_models.ranking.network import LINEAR, SHARPNESS, Network
from penchant_models.rating.model import RatingModel
from penchant_models.retrieval.documents import Documents, documents
from penchant_models.retrieval.history import ActionTypes
from penchant_models.retrieval.item_item import ItemItem

# Its blend has a log weight for each matrix, each of four fades, and without and with a stress on high ratings.
MATRICES = ("regression", "together", "after", "before")
FADES = {"all": (0, 20), "keen": (0, 20), "recent": (1, 20), "latest": (2, 5), "last": (3, 1.2)}  # place, and length


def ranker(stored: Any, build: Callable[[Any, Any], Any], model: RatingModel) -> Ranker:
    """Keeps the item-item weights, their blend, the features and each item's appeal. Trends start empty."""
    links, blend = stored["links"], stored["settings"]
    table: Csr = build(Csr, links["table"])
    lengths = np.pad(np.diff(table.starts).reshape(-1, len(MATRICES)), ((0, 0), (0, len(MATRIX_NAMES) - len(MATRICES))))
    head, inward, outward, counts = (
        build(np.ndarray, name) for name in (links["head"], links["inward"], links["outward"], stored["counts"])
    )
    sparse = table._replace(starts=np.append(0, lengths.cumsum())).frozen()
    network, traits = Network.default(blend["liking"], blend["matching"]), np.ones((len(counts), TRAITS), np.float32)
    traits[:, 0], network.inputs[LINEAR, ITEM] = build(np.ndarray, stored["prior"]["appeal"]), SHARPNESS
    return replace(
        Ranker.from_counts(counts[:-1], ActionTypes.of_ratings(build(Levels, stored["levels"]), model.liked)),
        item_item=ItemItem(sparse, _mix(blend["levels"]), head, inward, np.ascontiguousarray(outward.T), inward[:0]),
        documents=_documents(stored["content"], build),
        traits=traits,
        network=network,
    )


def _documents(stored: Any, build: Callable[[Any, Any], Any]) -> Documents:
    """Reads the features back from their TF-IDF rows. A number lies between its two knots."""
    encoder, table = build(Encoder, stored["encoder"]), build(Csr, stored["trained"])
    meanings = [*encoder.labels, *((name, knot) for name, knots in encoder.knots.items() for knot in knots)]
    shares, features = (table.values / build(np.ndarray, stored["rarity"])[table.columns]).tolist(), []
    for start, end in pairwise(table.starts.tolist()):
        parts: dict[str, dict[Any, float]] = {}
        for column, share in zip(table.columns[start:end].tolist(), shares[start:end], strict=True):
            parts.setdefault(meanings[column][0], {})[meanings[column][1]] = share
        features.append({name: _value(own) for name, own in parts.items()})
    return Documents.of(documents(features))


def _value(shares: dict[Any, float]) -> Any:
    if isinstance(next(iter(shares)), str):
        return list(shares)
    return float(np.average(list(shares), weights=list(shares.values())))


def _mix(levels: list[float]) -> Floats:
    weights = np.exp(levels[: 8 * len(MATRICES)]).reshape(len(MATRICES), 4, 2).sum(axis=2)
    mix = np.zeros(len(LANE_NAMES), np.float32)
    for lane, (matrix, view) in enumerate(LANE_NAMES):
        if matrix in MATRICES:
            mix[lane] = weights[MATRICES.index(matrix), FADES[view][0]] * FADES[view][1]
    return np.asarray(mix / mix.sum())
