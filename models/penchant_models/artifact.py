"""Saves a recommender as a folder of `.npy` arrays and a JSON manifest. Nothing is pickled.

`KEYS` is the format. Renaming a field changes only its entry there. Any other change to what is stored needs a new
`FORMAT`, and a reader for the old one.
"""

import hashlib
import json
import mmap
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, get_type_hints

import numpy as np
from numpy.lib import format as npy

from penchant_models import format_1
from penchant_models.data import Csr, IdMap, Scale
from penchant_models.data.arrays import read_only
from penchant_models.data.features import Encoder
from penchant_models.data.response import Response
from penchant_models.errors import ArtifactError
from penchant_models.kernels.history import Levels
from penchant_models.ranking import Ranker
from penchant_models.ranking.network import Network
from penchant_models.rating.link import Link
from penchant_models.rating.model import Embedding, FoldIn, RatingModel
from penchant_models.recommender import Recommender
from penchant_models.report import Report
from penchant_models.retrieval.baskets import Baskets
from penchant_models.retrieval.documents import Documents
from penchant_models.retrieval.history import ActionTypes
from penchant_models.retrieval.item_item import ItemItem
from penchant_models.retrieval.sequence import SequenceModel
from penchant_models.retrieval.spectral import Spectral
from penchant_models.retrieval.trends import Trends

FORMAT = 2
MANIFEST, ITEMS = "manifest.json", "items.json"


def _keys(entries: str) -> dict[str, str]:
    return {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in entries.split()}


# For each kind of record: its keys in the manifest. `key=field` says that the field has another name.
KEYS: dict[type, dict[str, str]] = {
    RatingModel: _keys(
        "vectors variances implicit added added_variance user_variances user_side item_side context_side"
        " settings response link scale"
    ),
    Embedding: _keys("encoder table base"),
    Encoder: _keys("labels knots"),
    FoldIn: _keys(
        "history_power shortest longest noise noise_weight adaptation novice shrinkage bias_shrinkage doubt"
        " recency drift fade carry echo lift stretch"
    ),
    Response: _keys("low high mean deviation logistic"),
    Link: _keys("low high steps softness like_step like_softness reach"),
    Ranker: _keys("types item_item baskets spectral sequences documents trends counts traits network"),
    ActionTypes: _keys("names levels liked is_goal worth counts"),
    ItemItem: _keys("sparse mix head inward outward dense"),
    Baskets: _keys("weights"),
    Spectral: _keys("items vectors"),
    SequenceModel: _keys("items embeddings biases first second"),
    Trends: _keys("logs totals first clock"),
    Network: _keys("inputs hidden outputs terms"),
    Documents: _keys("starts terms embeddings"),
    Csr: _keys("starts columns values"),
    Levels: _keys("disliked accepted mean deviation"),
}


def save(recommender: Recommender, folder: Path | str) -> None:
    """Writes the trained items' side into a new or empty folder, and syncs it. Added items are left out."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise ArtifactError(f"{folder} is not empty")
    checksums: dict[str, str] = {}

    def write(name: str, fill: Callable[[BinaryIO], object]) -> None:
        with (folder / name).open("wb") as file:
            fill(file)
            file.flush()
            os.fsync(file.fileno())
        checksums[name] = _checksum(folder / name)

    def describe(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            write(f"{name}.npy", lambda file: np.save(file, value, allow_pickle=False))
            return f"{name}.npy"
        if keys := KEYS.get(type(value)):
            return {key: describe(getattr(value, field), f"{name}.{key}") for key, field in keys.items()}
        return value

    bare = recommender.with_items({}) if recommender.ranker.size > recommender.trained else recommender
    write(ITEMS, lambda file: file.write(json.dumps(bare.items.ids).encode()))
    body = {
        "algorithm": bare.algorithm,
        "report": bare.report.model_dump(mode="json"),
        "models": {name: describe(model, name) for name, model in bare.models.items()},
        "ranker": describe(bare.ranker, "ranker"),
        "checksums": dict(checksums),
    }
    manifest = {"format": FORMAT, "checksum": _digest(body), **body}
    write(MANIFEST, lambda file: file.write(json.dumps(manifest, indent=1).encode()))


def load(folder: Path | str) -> Recommender:
    """Reads the files into memory and verifies their checksums. The model needs the folder no longer."""
    folder = Path(folder)
    try:
        found, body = _verified_manifest(folder)
        files = {name: _verified(folder, name, checksum) for name, checksum in body["checksums"].items()}
        models = {name: _build(RatingModel, model, files) for name, model in body["models"].items()}
        items = IdMap(json.loads(files[ITEMS][:]))
        report = Report.model_validate(body["report"])
        build, stored = partial(_build, files=files), body["ranker"]
        ranker = format_1.ranker(stored, build, models[body["algorithm"]]) if found == 1 else build(Ranker, stored)
        return Recommender(items, models, body["algorithm"], ranker, report)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ArtifactError(f"the model in {folder} cannot be read: {error}") from error


def _verified_manifest(folder: Path) -> tuple[int, Any]:
    body = json.loads((folder / MANIFEST).read_bytes())
    if (found := body.pop("format", None)) not in range(1, FORMAT + 1):
        raise ArtifactError(f"the model in {folder} has format {found}, which needs a newer Penchant than this one")
    if body.pop("checksum", None) != _digest(body):
        raise ArtifactError(f"{folder / MANIFEST} is damaged: its checksum does not match")
    return found, body


def _verified(folder: Path, name: str, checksum: str) -> mmap.mmap:
    """The file's content in anonymous memory, which is aligned as the kernels need it."""
    if Path(name).name != name:
        raise ValueError(f"{name} is outside the folder")
    with (folder / name).open("rb") as file:
        content = mmap.mmap(-1, max(os.fstat(file.fileno()).st_size, 1), mmap.MAP_PRIVATE)
        file.readinto(content)
    if hashlib.sha256(content).hexdigest() != checksum:
        raise ArtifactError(f"{folder / name} is damaged: its checksum does not match")
    return content


def _build(kind: Any, stored: Any, files: Mapping[str, Any]) -> Any:
    if keys := KEYS.get(kind):
        hints = get_type_hints(kind)
        return kind(**{field: _build(hints[field], stored[key], files) for key, field in keys.items()})
    if isinstance(stored, str):
        npy.read_magic(content := files[stored])
        shape, fortran, dtype = npy.read_array_header_1_0(content)
        return read_only(
            np.frombuffer(content, dtype, offset=content.tell()).reshape(shape, order="F" if fortran else "C")
        )
    return Scale(*map(float, stored)) if kind is Scale else stored


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
