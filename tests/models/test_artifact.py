"""Saved models: what they hold, and that damage is noticed."""

import json

import numpy as np
import pytest

from penchant_models import ArtifactError, Dataset, load, save
from penchant_models.artifact import KEYS
from tests.models.planted import fitted, quick, world


@pytest.fixture
def folder(tmp_path):
    save(fitted(), tmp_path)
    return tmp_path


def test_arrays_are_read_only_and_adding_items_does_not_copy_them(folder):
    model = load(folder)
    assert not model.model.vectors.flags.writeable
    assert np.shares_memory(model.with_items({"new": {}}).model.vectors, model.model.vectors)
    assert (model.report, model.algorithms, model.scale) == (fitted().report, fitted().algorithms, (1, 5))


def test_a_loaded_model_needs_its_files_no_longer(folder):
    model = load(folder)
    before = model.recommend({"1": 5})
    for file in folder.iterdir():
        file.write_bytes(bytes(file.stat().st_size))
    assert model.recommend({"1": 5}) == before


def test_it_holds_neither_users_nor_added_items(tmp_path):
    rows = [(f"secret-{user}", item, rating) for user, item, rating in world(60, 30, 10).rows]
    model = quick(Dataset.from_rows(rows, user_features={row[0]: {"name": row[0]} for row in rows}))
    save(model.with_items({"secret item": {}}), tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} == {".npy", ".json"}
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())
    assert not any(60 in np.load(path).shape for path in tmp_path.glob("*.npy"))
    assert load(tmp_path).items.ids == model.items.ids


@pytest.mark.parametrize("name", ["fm.vectors.npy", "items.json", "manifest.json"])
@pytest.mark.parametrize("damage", ["flipped", "cut", "missing"])
def test_damage_is_noticed(folder, name, damage):
    content = bytearray((folder / name).read_bytes())
    content[len(content) // 2] ^= 1
    (folder / name).unlink()
    if damage != "missing":
        (folder / name).write_bytes(content if damage == "flipped" else content[:100])
    with pytest.raises(ArtifactError):
        load(folder)


@pytest.mark.parametrize(("change", "cause"), [({"format": 99}, "format 99"), ({"algorithm": "other"}, "checksum")])
def test_an_edited_manifest_is_refused(folder, change, cause):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(ArtifactError, match=cause):
        load(folder)


def test_a_saved_model_is_never_overwritten(folder):
    with pytest.raises(ArtifactError, match="not empty"):
        save(fitted(), folder)


@pytest.mark.parametrize("kind", KEYS, ids=lambda kind: kind.__name__)
def test_the_format_names_every_field(kind):
    """A new field has to be given a place in the format, and with it a new format version."""
    assert sorted(KEYS[kind].values()) == sorted(kind.__annotations__.keys() - {"live_content"})
