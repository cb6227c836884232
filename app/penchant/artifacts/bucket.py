"""Artifacts in an S3 bucket, one uncompressed zip file each, with a verified local copy."""

import os
import tempfile
import time
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from penchant.artifacts.folder import STRAY_SECONDS, Artifacts, StoreDown
from penchant_models import artifact
from penchant_models.errors import ArtifactError
from penchant_models.recommender import Recommender


class Bucket(Artifacts):
    """`folder` holds this machine's copies, which can be deleted at any time."""

    def __init__(self, url: str, folder: Path) -> None:
        super().__init__(folder)
        self.location = url.rstrip("/")
        plain = any(
            name.startswith("AWS_ENDPOINT") and to.lower().startswith("http://") for name, to in os.environ.items()
        )

        def connect(silence: str, retry_seconds: int) -> S3Store:
            return S3Store.from_url(
                url,
                client_options={"allow_http": plain, "connect_timeout": "2s", "read_timeout": silence, "timeout": "1h"},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=retry_seconds)},
            )

        with _reaching():
            self._reader = connect("3s", 1)  # requests wait for it, so it tries again only after a quick failure
            self._writer = connect("60s", 60)

    def holds(self, name: str) -> bool:
        with suppress(ArtifactError), _reaching():
            return bool(self._reader.head(f"{name}.zip"))
        return False

    def load(self, name: str) -> Recommender:
        with suppress(ArtifactError):
            return super().load(name)
        with self._scratch() as scratch:
            with _reaching(), (scratch / "zip").open("wb") as file:
                file.writelines(self._reader.get(f"{name}.zip"))
            try:
                with zipfile.ZipFile(scratch / "zip") as packed:
                    packed.extractall(scratch / name)
            except zipfile.BadZipFile as error:
                raise ArtifactError(f"{name}.zip in the bucket is damaged: {error}") from error
            artifact.load(scratch / name)
            with suppress(ArtifactError):  # another process may have fetched it meanwhile
                return super().load(name)
            super().remove([name])
            with suppress(OSError):
                (scratch / name).rename(self.folder / name)
        return super().load(name)

    def verify(self, name: str) -> Recommender:
        with _reaching():
            self._reader.head(f"{name}.zip")
        return self.load(name)

    def _write(self, recommender: Recommender, name: str) -> None:
        with self._scratch() as scratch:
            artifact.save(recommender, scratch / name)
            with zipfile.ZipFile(scratch / "zip", "w") as packed:
                for file in (scratch / name).iterdir():
                    packed.write(file, file.name)
            with _reaching():
                self._writer.put(f"{name}.zip", scratch / "zip")

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            super().remove([name])
            with suppress(BaseError, OSError):  # it is cleared later, as a stray
                self._writer.delete(f"{name}.zip")

    def remove_strays(self, instance: str, recorded: Collection[str]) -> None:
        with _reaching():
            stored = self._writer.list().collect()
        old = (found["path"] for found in stored if found["last_modified"].timestamp() < time.time() - STRAY_SECONDS)
        self.remove({path.removesuffix(".zip") for path in old if path.startswith(f"{instance}-")} - set(recorded))

    def drop_copies(self, instance: str, recorded: Collection[str]) -> None:
        super().remove({path.name for path in self.folder.glob(f"{instance}-*")} - set(recorded))
        with suppress(OSError):
            left = self.folder.glob("scratch-*")
            super().remove([path.name for path in left if path.stat().st_mtime < time.time() - STRAY_SECONDS])

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.folder) as scratch:
                yield Path(scratch)
        except OSError as error:
            raise StoreDown("the artifact store is unavailable", error) from error


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise ArtifactError(f"not found in the bucket: {str(error).splitlines()[0]}") from error
    except (BaseError, OSError) as error:
        raise StoreDown("the artifact store is unavailable", error) from error
