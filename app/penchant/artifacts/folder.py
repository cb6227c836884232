"""The folder of artifacts. Each is written aside and renamed, so a name that exists is complete."""

import os
import secrets
import shutil
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from penchant.errors import Unavailable
from penchant_models import artifact
from penchant_models.recommender import Recommender

STRAY_SECONDS = 3600  # an unrecorded artifact this old was left by a killed worker; less could delete one in mid-save


class StoreDown(Unavailable):
    """Unlike a damaged artifact, this passes by itself."""


class Artifacts:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.location = str(folder.resolve())

    def holds(self, name: str) -> bool:
        return os.path.isdir(self.folder / name)  # noqa: PTH112  (Path.is_dir raises where it may not look)

    def load(self, name: str) -> Recommender:
        return artifact.load(self.folder / name)

    def verify(self, name: str) -> Recommender:
        """Loads it, and makes sure that every other process can."""
        return self.load(name)

    def save(self, recommender: Recommender, instance: str) -> str:
        """The name starts with the database's own token, so that databases can share the folder."""
        name = f"{instance}-{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(6)}"
        self._write(recommender, name)
        return name

    def _write(self, recommender: Recommender, name: str) -> None:
        aside = self.folder / f"{name}.partial"
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            aside.mkdir(0o700)
            artifact.save(recommender, aside)
            _sync(aside)
            aside.rename(self.folder / name)
        except OSError as error:
            raise OSError(f"the model could not be saved in {self.folder}; is its disk full? {error}") from error
        finally:
            self.remove([aside.name])
        _sync(self.folder)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def remove_strays(self, instance: str, recorded: Collection[str]) -> None:
        """Clears what killed workers left. A recent folder may be about to be recorded."""
        unknown = (path for path in self.folder.glob(f"{instance}-*") if path.name not in recorded)
        self.remove([path.name for path in unknown if path.stat().st_mtime < time.time() - STRAY_SECONDS])

    def drop_copies(self, instance: str, recorded: Collection[str]) -> None:
        """Clears this machine's copies of pruned versions. A folder needs no copies."""


def _sync(folder: Path) -> None:
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
