"""Activating a version by hand."""

from penchant.artifacts.folder import Artifacts
from penchant.errors import Conflict
from penchant.schemas.training import Version
from penchant.store import versions
from penchant.store.database import Database
from penchant_models.errors import ArtifactError


def activate(db: Database, artifacts: Artifacts, version: int) -> Version:
    try:
        artifacts.verify(db.peek(versions.locate, version).artifact)
    except ArtifactError as error:
        raise Conflict(f"version {version} cannot be activated: {error}") from error
    return db.write(versions.activate, version, pin=True)
