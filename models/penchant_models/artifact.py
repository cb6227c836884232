"""Saves a recommender as a folder of `.npy` arrays and a JSON manifest. Nothing is pickled.

The layout follows the dataclasses' fields and their annotations, so a new field needs no change here.
"""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, BinaryIO, get_args, get_type_hints

import numpy as np
from pydantic import BaseModel, TypeAdapter

from penchant_models.data import IdMap, read_only
from penchant_models.errors import ArtifactError
from penchant_models.fitted import RatingModel
from penchant_models.ranker import Ranker
from penchant_models.recommender import Recommender
from penchant_models.report import Report

FORMAT = 1
MANIFEST, ITEMS = "manifest.json", "items.json"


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
        if is_dataclass(value):
            return {part.name: describe(getattr(value, part.name), f"{name}.{part.name}") for part in fields(value)}
        return value.model_dump(mode="json") if isinstance(value, BaseModel) else value

    bare = recommender.with_items({}) if len(recommender.items) > recommender.trained else recommender
    write(ITEMS, lambda file: file.write(json.dumps(bare.items.ids).encode()))
    body = {
        "algorithm": bare.algorithm,
        "report": describe(bare.report, "report"),
        "models": {name: describe(model, name) for name, model in bare.models.items()},
        "ranker": describe(bare.ranker, "ranker"),
        "checksums": dict(checksums),
    }
    manifest = {"format": FORMAT, "checksum": _digest(body), **body}
    write(MANIFEST, lambda file: file.write(json.dumps(manifest, indent=1).encode()))


def load(folder: Path | str) -> Recommender:
    """Verifies every checksum, and maps the arrays read-only, so that processes share their memory."""
    folder = Path(folder)
    try:
        body = _verified_manifest(folder)
        models = {name: _build(RatingModel, model, folder) for name, model in body["models"].items()}
        items = IdMap(json.loads((folder / ITEMS).read_bytes()))
        report = Report.model_validate(body["report"])
        return Recommender(items, models, body["algorithm"], _build(Ranker, body["ranker"], folder), report)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ArtifactError(f"the model in {folder} cannot be read: {error}") from error


def _verified_manifest(folder: Path) -> Any:
    body = json.loads((folder / MANIFEST).read_bytes())
    if (found := body.pop("format", None)) != FORMAT:
        raise ArtifactError(f"the model in {folder} has format {found}, and this release reads {FORMAT}: train again")
    if body.pop("checksum", None) != _digest(body):
        raise ArtifactError(f"{folder / MANIFEST} is damaged: its checksum does not match")
    for name, checksum in body["checksums"].items():
        if _checksum(_inside(folder, name)) != checksum:
            raise ArtifactError(f"{folder / name} is damaged: its checksum does not match")
    return body


def _build(kind: Any, stored: Any, folder: Path) -> Any:
    if isinstance(stored, str) and stored.endswith(".npy"):
        return read_only(np.load(_inside(folder, stored), mmap_mode="r", allow_pickle=False))
    record = next((option for option in (kind, *get_args(kind)) if is_dataclass(option)), None)
    if stored is not None and isinstance(record, type):
        hints = get_type_hints(record)
        return record(**{name: _build(hints[name], part, folder) for name, part in stored.items()})
    return None if stored is None else TypeAdapter(kind).validate_python(stored)


def _inside(folder: Path, name: str) -> Path:
    if Path(name).name != name:
        raise ValueError(f"{name} is outside the folder")
    return folder / name


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
