"""The record of published versions, and which one is live."""

from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection, Row, Select, Text, cast, delete, insert, select, update

from penchant.errors import NotFound
from penchant.schemas.training import Version
from penchant.store import scenarios, state
from penchant.store.feed import Cursor
from penchant.store.sql import Now, Prepared
from penchant.store.tables import versions
from penchant_models.report import Decision, Report

PINNED_NOTE = "not activated, because another version is pinned"
_WHOLE = select(versions)
_PUBLISHED = select(*versions.c["version", "artifact", "changes", "snapshot_at", "last_item_key", "fed"])
_EVER_LIVE = Prepared(
    _PUBLISHED.with_only_columns(*_PUBLISHED.selected_columns[:-1], cast(versions.c.fed, Text))
    .where(versions.c.activated_at.is_not(None))
    .order_by(versions.c.activated_at.desc())
)


class Origin(NamedTuple):
    """The snapshot that a version was trained on."""

    ratings: int
    changes: int
    snapshot_at: int
    last_item_key: int
    events: int
    fed: Cursor


class Published(NamedTuple):
    version: int
    artifact: str
    changes: int
    snapshot_at: int
    last_item_key: int
    fed: Cursor | None  # None if it is older than the feed


def add(conn: Connection, artifact: str, report: Report, decision: Decision, origin: Origin) -> int:
    documents = {"report": report.model_dump(mode="json"), "decision": decision.model_dump(mode="json")}
    row = insert(versions).values(artifact=artifact, created_at=Now(), **documents, **origin._asdict())
    return int(conn.execute(row.returning(versions.c.version)).scalar_one())


def activate(conn: Connection, version: int, pin: bool) -> Version:
    state.lock(conn)
    _row(conn, version)
    conn.execute(update(versions).where(versions.c.version == version).values(activated_at=Now()))
    state.change(conn, active_version=version, pinned=pin)
    return get(conn, version)


def stand_in(conn: Connection, version: int) -> None:
    """Lets this version serve for as long as the pinned one cannot. The pin stays."""
    conn.execute(update(versions).where(versions.c.version == version).values(activated_at=Now()))
    state.change(conn)


def unpin(conn: Connection) -> list[Version]:
    state.change(conn, pinned=False)
    return every(conn)


def get(conn: Connection, version: int) -> Version:
    return _shown(_row(conn, version), state.read(conn))


def every(conn: Connection) -> list[Version]:
    now = state.read(conn)
    return [_shown(row, now) for row in conn.execute(_WHOLE.order_by(versions.c.version.desc()))]


def locate(conn: Connection, version: int) -> Published:
    return Published._make(_row(conn, version, _PUBLISHED))


def once_live(conn: Connection) -> list[Published]:
    """The live version, then those that were live before it, the most recent first."""
    active = state.read(conn).active_version
    found = (Published._make((*row, fed and from_json(fed))) for *row, fed in _EVER_LIVE(conn))
    return sorted(found, key=lambda published: published.version != active)


def passed_over(conn: Connection) -> Published | None:
    """The live version, if it is not pinned and yet a newer one that passed the gate is not serving."""
    now = state.read(conn)
    newest = conn.execute(
        select(*versions.c["version", "decision"]).order_by(versions.c.version.desc()).limit(1)
    ).first()
    if now.pinned or now.active_version is None or newest is None or newest.version == now.active_version:
        return None
    return locate(conn, now.active_version) if newest.decision["accepted"] else None


def artifacts(conn: Connection) -> set[str]:
    return set(conn.scalars(select(versions.c.artifact)))


def newest_artifact(conn: Connection) -> str | None:
    return conn.scalars(select(versions.c.artifact).order_by(versions.c.version.desc()).limit(1)).first()


def prune(conn: Connection, keep: int) -> list[str]:
    """Spares the `keep` newest, the `keep` most recently live, and those in scenarios. Gives the others' artifacts."""
    state.lock(conn)
    spared = {published.version for published in once_live(conn)[:keep]}.union(scenarios.named_versions(conn))
    spared.update(conn.scalars(select(versions.c.version).order_by(versions.c.version.desc()).limit(keep)))
    return list(conn.scalars(delete(versions).where(versions.c.version.not_in(spared)).returning(versions.c.artifact)))


def _shown(row: Row[*tuple[Any, ...]], now: state.State) -> Version:
    active = row.version == now.active_version
    own = {
        name: row._mapping[name] for name in ("version", "decision", "ratings", "events", "created_at", "activated_at")
    }
    return Version(**row.report, **own, active=active, pinned=active and now.pinned)


def _row(conn: Connection, version: int, columns: Select[*tuple[Any, ...]] = _WHOLE) -> Row[*tuple[Any, ...]]:
    if row := conn.execute(columns.where(versions.c.version == version)).first():
        return row
    raise NotFound(f"there is no version {version}; it may have been pruned")
