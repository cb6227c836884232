"""The schema. Instants are microseconds of Unix time, and revisions are random tokens that a restore cannot repeat."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    select,
    text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _numbered(name: str, number: str, *parts: Any, kind: Any = Integer) -> Table:
    """A table whose row numbers are never reused."""
    return Table(name, metadata, Column(number, kind, primary_key=True), *parts, sqlite_autoincrement=True)


# One row. Whoever changes items, jobs or versions locks it first, which puts those changes in one order.
state = Table(
    "state",
    metadata,
    Column("instance", Text, primary_key=True),
    _required("rating_min", Double),
    _required("rating_max", Double),
    _required("revision", BigInteger),
    Column("active_version", Integer, ForeignKey("versions.version")),
    _required("pinned", Boolean),
    Column("deleted_at", BigInteger),  # the latest time in `deletions` and `merges`; later rows need no look-up
    Column("salt", Text),  # of the digests in `deletions`
    Column("artifact_store", JSON),  # where the servers look for versions
    Column("goal", JSON),  # the types of event that lists should lead to
    _required("scenarios_revision", BigInteger, server_default="0"),  # changes with any scenario or experiment
)

# Running counts, spread over several rows so that writers seldom wait for each other.
totals = Table(
    "totals",
    metadata,
    Column("slot", Integer, primary_key=True, autoincrement=False),
    _required("ratings", BigInteger),
    _required("users", BigInteger),
    _required("items", BigInteger),
    _required("changes", BigInteger),
    _required("events", BigInteger, server_default="0"),
    _required("fed", BigInteger, server_default="0"),  # the actions that this slot has added to `feed`
)

# The newest actions that count in trends, one row for each commit. It names no user.
feed = Table(
    "feed",
    metadata,
    Column("slot", Integer, primary_key=True, autoincrement=False),
    Column("number", BigInteger, primary_key=True, autoincrement=False),  # the slot's totals.fed after this row
    _required("stored_at", BigInteger),
    _required("newest", BigInteger),  # the time of its newest action
    _required("actions", LargeBinary),
)

users = _numbered(
    "users",
    "key",
    _required("id", Text, unique=True),
    _required("features", JSON),
    _required("ratings", Integer),
    _required("revision", BigInteger),
    _required("events", BigInteger, server_default="0"),
)

items = _numbered(
    "items",
    "key",
    _required("id", Text, unique=True),
    Column("title", Text),
    Column("search", Text),  # see `store.search`
    _required("features", JSON),
    _required("hidden", Boolean),
    Column("description", Text),
    Column("embedding", LargeBinary),  # little-endian doubles, as many in every row
    Column("created_at", BigInteger),  # NULL for an item from before this column
)
HAS_EMBEDDING = items.c.embedding.is_not(None)
Index("ix_items_with_embedding", items.c.key, sqlite_where=HAS_EMBEDDING, postgresql_where=HAS_EMBEDDING)

feature_names = Table("feature_names", metadata, Column("name", Text, primary_key=True))

# The items touched by each recent value of state.revision, so that API processes reread only those.
revisions = _numbered(
    "revisions",
    "id",
    _required("revision", BigInteger, index=True),
    _required("item_keys", JSON),
    kind=BigInteger().with_variant(Integer, "sqlite"),
)

ratings = Table(
    "ratings",
    metadata,
    Column("user_key", Integer, ForeignKey("users.key"), primary_key=True),
    Column("item_key", Integer, ForeignKey("items.key"), primary_key=True),
    Column("context", Text, primary_key=True),
    _required("value", Double),
    _required("rated_at", BigInteger),
    _required("stored_at", BigInteger),  # when the row first arrived
    Index("ix_ratings_item_key", "item_key", "user_key"),
    sqlite_with_rowid=False,
)

# `dismiss` has no row here. Its key is 0.
event_types = Table(
    "event_types",
    metadata,
    Column("key", SmallInteger, primary_key=True, autoincrement=False),
    _required("name", Text, unique=True),
)

IS_DISMISSAL = text("type_key = 0")  # a query must spell it so to use the index
events = Table(
    "events",
    metadata,
    Column("user_key", Integer, ForeignKey("users.key"), primary_key=True),
    Column("occurred_at", BigInteger, primary_key=True),  # second in the key, so that a user's newest are one range
    Column("item_key", Integer, ForeignKey("items.key"), primary_key=True),
    Column("type_key", SmallInteger, primary_key=True),
    Column("value", Double),
    Column("list_id", Text),
    Index("ix_events_item_key", "item_key", "user_key", "occurred_at"),
    Index("ix_events_dismissals", "user_key", "item_key", sqlite_where=IS_DISMISSAL, postgresql_where=IS_DISMISSAL),
    sqlite_with_rowid=False,
)

# Running counts of the stored events, spread over slots as `totals` are.
event_days = Table(
    "event_days",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),  # since 1970, in UTC
    Column("type_key", SmallInteger, primary_key=True, autoincrement=False),
    Column("slot", Integer, primary_key=True, autoincrement=False),
    _required("events", BigInteger),
    sqlite_with_rowid=False,
)

# When a user, an item, or some of a user's ratings or events were deleted. The ids are salted digests.
deletions = Table(
    "deletions",
    metadata,
    Column("subject", BigInteger, primary_key=True),  # the user or the item
    Column("part", BigInteger, primary_key=True),  # which of the user's rows, or 0 for the whole subject
    _required("deleted_at", BigInteger),
    sqlite_with_rowid=False,
)

# Which user has the rows that a visitor had up to a time. The user may have been deleted since.
merges = Table(
    "merges",
    metadata,
    Column("visitor", BigInteger, primary_key=True),  # a digest, as in `deletions`
    Column("merged_at", BigInteger, primary_key=True),
    _required("user_key", Integer, index=True),
    sqlite_with_rowid=False,
)

# When a file, or a rating that is dated in the future, first arrived.
arrivals = Table(
    "arrivals",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    _required("arrived_at", BigInteger),
    sqlite_with_rowid=False,
)

_running = text("status = 'running'")
jobs = _numbered(
    "jobs",
    "id",
    _required("status", Text),
    _required("request", JSON),
    _required("automatic", Boolean),
    _required("progress", Double),
    Column("stage", Text),
    _required("attempts", Integer),
    Column("lease_until", BigInteger),
    Column("lease", BigInteger),
    Column("changes", BigInteger),  # totals.changes when it started
    Column("model_version", Integer),
    Column("error", Text),
    _required("created_at", BigInteger),
    Column("started_at", BigInteger),
    Column("finished_at", BigInteger),
    Index("uq_jobs_running", "status", unique=True, sqlite_where=_running, postgresql_where=_running),
)

versions = _numbered(
    "versions",
    "version",
    _required("artifact", Text, unique=True),
    _required("report", JSON),
    _required("decision", JSON),
    _required("ratings", BigInteger),
    _required("changes", BigInteger),  # totals.changes in its snapshot
    _required("snapshot_at", BigInteger),
    _required("created_at", BigInteger),
    Column("activated_at", BigInteger),
    _required("last_item_key", Integer, server_default="0"),  # an item with a higher key is newer than the version
    _required("events", BigInteger, server_default="0"),
    Column("fed", JSON),  # each slot's totals.fed in its snapshot
)

keys = _numbered(
    "keys",
    "id",
    _required("name", Text),
    _required("scope", Text),
    _required("digest", Text, unique=True),
    _required("created_at", BigInteger),
    Column("revoked_at", BigInteger),
)

# The console's sign-ins: the digest of a cookie, and of the key that it stands for.
sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("key_digest", Text),
    _required("expires_at", BigInteger),
)


_FIGURES = (("lists", BigInteger), ("clicks", BigInteger), ("goals", BigInteger), ("value", Double))

scenarios = _numbered("scenarios", "key", _required("name", Text, unique=True), _required("options", JSON))

scenario_days = Table(
    "scenario_days",
    metadata,
    Column("scenario_key", Integer, primary_key=True, autoincrement=False),
    Column("day", Integer, primary_key=True, autoincrement=False),  # since 1970, in UTC
    *(_required(name, kind) for name, kind in _FIGURES),
)

# The day comes first, so that new rows stay together and old ones expire together.
shown_lists = Table(
    "shown_lists",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("user_id", Text, primary_key=True),  # not a key, since a list creates no user
    Column("number", BigInteger, primary_key=True, autoincrement=False),  # see `store.shown`
    _required("scenario_key", Integer),
    _required("item_keys", Text),  # with commas between them
    sqlite_with_rowid=False,
)

experiments = _numbered(
    "experiments",
    "key",
    _required("name", Text, unique=True),
    _required("scenario", Text),
    _required("scenario_key", Integer),
    _required("metric", Text),
    _required("goal", JSON),  # as it was at the start
    _required("good_rating", Double),
    _required("seed", BigInteger),
    _required("started_at", BigInteger),
    Column("stopped_at", BigInteger),
    Column("adopted", Text),
)

RUNNING = experiments.c.stopped_at.is_(None)

# With running totals over the arm's participants, so that a report reads nothing else.
arms = Table(
    "arms",
    metadata,
    Column("experiment_key", Integer, primary_key=True, autoincrement=False),
    Column("number", Integer, primary_key=True, autoincrement=False),
    _required("name", Text),
    _required("options", JSON),
    _required("weight", Double),
    _required("users", BigInteger, server_default="0"),
    *(_required(name, kind, server_default="0") for name, kind in _FIGURES),
    _required("squares", Double, server_default="0"),  # of each user's metric
)

# The users of running experiments, each with what they have done since their first list.
participants = Table(
    "participants",
    metadata,
    Column("experiment_key", Integer, primary_key=True, autoincrement=False),
    Column("user_id", Text, primary_key=True),
    _required("arm", Integer),
    _required("since", BigInteger),
    *(_required(name, kind, server_default="0") for name, kind in _FIGURES[1:]),
    sqlite_with_rowid=False,
)

# Users whose outcomes must be counted again. Writers only add to it, so they never wait for an experiment.
recounts = _numbered("recounts", "id", _required("user_id", Text), kind=BigInteger().with_variant(Integer, "sqlite"))

# A row for each recent hour in which a worker ran.
heartbeats = Table(
    "heartbeats",
    metadata,
    Column("hour", Integer, primary_key=True, autoincrement=False),  # since 1970
    _required("alive_until", BigInteger),
    _required("fed", BigInteger),  # totals.fed at its last beat
)


def of_user_and_item(table: Table, user: str | None, item: str | None) -> list[ColumnElement[bool]]:
    """The conditions for the ratings or events of this user and this item. None stands for any."""
    return [
        column == select(named.c.key).where(named.c.id == name).correlate(None).scalar_subquery()
        for named, column, name in ((users, table.c.user_key, user), (items, table.c.item_key, item))
        if name is not None
    ]
