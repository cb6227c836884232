"""Keeps every process of one database on one artifact store. The servers choose it, and the database remembers it."""

from pathlib import Path

from penchant.artifacts import open_artifacts
from penchant.artifacts.folder import Artifacts
from penchant.errors import Conflict
from penchant.settings import Settings
from penchant.store import state, versions
from penchant.store.database import Database


def claim(settings: Settings, db: Database) -> None:
    """For a server that starts. It is refused only if the versions are plainly in another folder on this machine."""
    own = open_artifacts(settings)
    recorded, newest = db.read(state.artifact_store), db.peek(versions.newest_artifact)
    if recorded and newest and not settings.artifacts_url and _is_in(recorded, newest) and not own.holds(newest):
        raise _refusal(recorded, own)
    db.write(state.set_artifact_store, own.location)


def check(settings: Settings, db: Database) -> None:
    """For every other process that writes or reads versions."""
    own, recorded = open_artifacts(settings), db.read(state.artifact_store)
    if recorded is None or recorded == own.location:
        return
    newest = db.peek(versions.newest_artifact)
    if newest and own.holds(newest) and (not _is_in(recorded, newest) or Path(recorded).samefile(own.folder)):
        return  # the same store, moved or mounted elsewhere
    raise _refusal(recorded, own)


def _is_in(location: str, artifact: str) -> bool:
    return Artifacts(Path(location)).holds(artifact)


def _refusal(recorded: str, own: Artifacts) -> Conflict:
    return Conflict(
        f"this database's versions are kept in {recorded}, not in {own.location}. Set PENCHANT_ARTIFACTS_URL to the"
        " former; or, to move the store, set it to the new place and start `penchant serve`"
    )
