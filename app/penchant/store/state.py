"""The single row of `state` (the scale, the live version, and a revision for those and the items), and the totals."""

import secrets
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

from pydantic_core import from_json, to_json
from sqlalchemy import BigInteger, Connection, Text, bindparam, cast, delete, func, insert, select, update

from penchant import limits
from penchant.errors import Conflict, Invalid
from penchant.schemas.service import SettingsChange, StoredSettings
from penchant.schemas.training import Counts
from penchant.store.sql import Lines, Prepared, identity
from penchant.store.tables import revisions, state, totals, versions

SLOTS = 16  # rows of `totals`, as the first migration made them
NARROWEST_SCALE = 0.001
LOGGED_CHANGES = 200_000  # revisions and their items; a process that falls further behind reads all the items again


class State(NamedTuple):
    instance: str
    rating_min: float
    rating_max: float
    revision: int
    active_version: int | None
    pinned: bool
    deleted_at: int | None

    @classmethod
    def of(cls, row: Sequence[Any]) -> Self:
        """From a row that starts with `COLUMNS`, as a driver gives it."""
        instance, low, high, revision, active_version, pinned, deleted_at, *_ = row
        return cls(instance, low, high, revision, active_version, bool(pinned), deleted_at)

    def check_rating(self, value: float, field: str) -> None:
        if not self.rating_min <= value <= self.rating_max:
            scale = f"{self.rating_min:g} to {self.rating_max:g}"
            raise Invalid(f"{field}: {value:g} is outside the scale, {scale}; PATCH /settings changes the scale")


class Totals(NamedTuple):
    ratings: int = 0
    users: int = 0
    items: int = 0
    changes: int = 0  # everything that a retrain would learn from
    events: int = 0
    fed: int = 0  # the actions that have gone into the feed


COLUMNS = [state.c[name] for name in State._fields]
_READ, _LOCK = Prepared(select(*COLUMNS)), Prepared(select(*COLUMNS).with_for_update())
_TOTALS = select(*(cast(func.sum(totals.c[name]), BigInteger) for name in Totals._fields))
_COUNT = Prepared(
    update(totals)
    .where(totals.c.slot == bindparam("chosen"))
    .values({name: totals.c[name] + bindparam(f"more_{name}") for name in Totals._fields})
    .returning(totals.c.slot, totals.c.fed)
)
_RENEW = Prepared(update(state).values(revision=bindparam("renewed")))
# A row's number leaves a gap for its items, so that the log is cut by its size.
_last = select(func.coalesce(func.max(revisions.c.id), 0)).scalar_subquery()
_logged = {"id": _last + bindparam("size"), "revision": bindparam("renewed"), "item_keys": bindparam("keys")}
_LOG = Prepared(insert(revisions).values(_logged).returning(revisions.c.id))
_CUT_LOG = Prepared(delete(revisions).where(revisions.c.id < bindparam("oldest")))
_start = select(revisions.c.id).where(revisions.c.revision == bindparam("since")).scalar_subquery()
_later = select(Lines(cast(revisions.c.item_keys, Text))).where(revisions.c.id > _start).scalar_subquery()
_CHANGED = Prepared(select(_start, _later))


def new_revision() -> int:
    return secrets.randbits(63)


def read(conn: Connection) -> State:
    return State.of(_READ(conn)[0])


def lock(conn: Connection) -> State:
    return State.of(_LOCK(conn)[0])


def change(conn: Connection, item_keys: Collection[int] = (), **values: Any) -> None:
    """Sets these columns and renews the revision, noting which items changed."""
    revision, size = new_revision(), 1 + len(item_keys)
    _RENEW(conn, renewed=revision)
    if values:
        conn.execute(update(state), values)
    ((number,),) = _LOG(conn, size=size, renewed=revision, keys=to_json(list(item_keys)).decode())
    if number % (LOGGED_CHANGES // 100 + 1) < size:
        _CUT_LOG(conn, oldest=number - LOGGED_CHANGES)


def items_changed(conn: Connection, since: int | None) -> set[int] | None:
    """None if the log does not hold that revision: it is too old, or from before a restore."""
    ((start, later),) = _CHANGED(conn, since=since)
    return None if start is None else {key for keys in (later or "").splitlines() for key in from_json(keys)}


def artifact_store(conn: Connection) -> str | None:
    """Where this database's servers look for versions. A restored or copied database has no such place yet."""
    recorded = conn.scalar(select(state.c.artifact_store))
    return str(recorded["location"]) if recorded and recorded["database"] == identity(conn) else None


def set_artifact_store(conn: Connection, location: str) -> None:
    conn.execute(update(state).values(artifact_store={"location": location, "database": identity(conn)}))


def read_totals(conn: Connection) -> Totals:
    return Totals._make(conn.execute(_TOTALS).one())


def count(conn: Connection, more: Totals) -> tuple[int, int]:
    """Call it once and last in a transaction: it locks a slot that other writers may want. Gives it, and its `fed`."""
    if not any(more):
        return 0, 0
    amounts = {f"more_{name}": amount for name, amount in more._asdict().items()}
    ((slot, fed),) = _COUNT(conn, chosen=secrets.randbelow(SLOTS), **amounts)
    return slot, fed


def goal(conn: Connection) -> list[str]:
    return conn.scalar(select(state.c.goal)) or []


def set_goal(conn: Connection, types: Sequence[str]) -> None:
    """It changes what every event means, which makes a retrain due."""
    if (wanted := sorted(set(types))) != goal(conn):
        conn.execute(update(state).values(goal=wanted))
        count(conn, Totals(changes=read_totals(conn).events))


def stats(conn: Connection) -> Counts:
    now, counts = read(conn), read_totals(conn)
    trained = conn.scalar(select(versions.c.changes).where(versions.c.version == now.active_version)) or 0
    return Counts(
        ratings=counts.ratings,
        events=counts.events,
        users=counts.users,
        items=counts.items,
        rating_min=now.rating_min,
        rating_max=now.rating_max,
        model_version=now.active_version,
        changes_since_training=counts.changes - trained,
    )


def set_scale(conn: Connection, low: float | None, high: float | None, *, on_purpose: bool) -> list[str]:
    """An end that is None stays as it is. Returns the artifacts of the versions that the new scale has discarded.

    Only `on_purpose` may it widen a scale that has ratings, or discard versions. For `write_alone`.
    """
    now = read(conn)
    low, high = now.rating_min if low is None else low, now.rating_max if high is None else high
    if (low, high) == (now.rating_min, now.rating_max):
        return []
    if not -limits.RATING_MAGNITUDE <= low <= high - NARROWEST_SCALE < high <= limits.RATING_MAGNITUDE:
        raise Invalid(
            f"the scale {low:g} to {high:g} must rise by {NARROWEST_SCALE} or more,"
            f" and stay within ±{limits.RATING_MAGNITUDE:g}"
        )
    stored, wider = read_totals(conn).ratings, low <= now.rating_min and high >= now.rating_max
    scales = f"the scale {now.rating_min:g} to {now.rating_max:g}, not {low:g} to {high:g}"
    if stored and not (on_purpose and wider):
        raise Conflict(f"the stored ratings are on {scales}; a scale in use can only be widened, with PATCH /settings")
    # Versions that outlived their ratings would predict off the new scale.
    with_ratings = select(*versions.c["version", "artifact"]).where(versions.c.ratings > 0)
    discarded: dict[int, str] = {} if wider else dict(conn.execute(with_ratings).all())
    if now.active_version in discarded and now.pinned:
        raise Conflict(f"the pinned version {now.active_version} is for {scales}; unpin it, then use PATCH /settings")
    if discarded and not on_purpose:
        raise Conflict(f"the trained versions are for {scales}; PATCH /settings changes the scale and discards them")
    change(
        conn,
        rating_min=low,
        rating_max=high,
        active_version=None if now.active_version in discarded else now.active_version,
    )
    if discarded:
        conn.execute(delete(versions).where(versions.c.version.in_(discarded)))
    count(conn, Totals(changes=stored + read_totals(conn).events))
    return list(discarded.values())


def settings(conn: Connection) -> StoredSettings:
    return StoredSettings(**read(conn)._asdict(), goal=goal(conn))


def change_settings(conn: Connection, change: SettingsChange) -> list[str]:
    """Returns the artifacts that a new scale has discarded. For `write_alone`."""
    if change.goal is not None:
        set_goal(conn, change.goal)
    return set_scale(conn, change.rating_min, change.rating_max, on_purpose=True)
