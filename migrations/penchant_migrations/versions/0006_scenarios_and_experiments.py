"""Save scenarios, record what they show, run experiments on them, and note the workers' heartbeats."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def _column(name: str, kind: Any, default: str | None = None, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=default, **options)


def _keyed(table: str, key: dict[str, Any], *columns: sa.Column[Any], **options: Any) -> None:
    own = (_column(name, kind, autoincrement=False) for name, kind in key.items())
    op.create_table(table, *own, *columns, sa.PrimaryKeyConstraint(*key, name=f"pk_{table}"), **options)


def _named(table: str, *columns: sa.Column[Any]) -> None:
    constraints = (
        sa.PrimaryKeyConstraint("key", name=f"pk_{table}"),
        sa.UniqueConstraint("name", name=f"uq_{table}_name"),
    )
    own = _column("key", sa.Integer), _column("name", sa.Text)
    op.create_table(table, *own, *columns, *constraints, sqlite_autoincrement=True)


def _outcomes(default: str | None) -> list[sa.Column[Any]]:
    kinds = {"clicks": sa.BigInteger, "goals": sa.BigInteger, "value": sa.Double}
    return [_column(name, kind, default) for name, kind in kinds.items()]


def upgrade() -> None:
    op.add_column("state", _column("scenarios_revision", sa.BigInteger, "0"))
    _named("scenarios", _column("options", sa.JSON))
    _keyed(
        "scenario_days",
        {"scenario_key": sa.Integer, "day": sa.Integer},
        _column("lists", sa.BigInteger),
        *_outcomes(None),
    )
    _keyed(
        "shown_lists",
        {"day": sa.Integer, "user_id": sa.Text, "number": sa.BigInteger},
        _column("scenario_key", sa.Integer),
        _column("item_keys", sa.Text),
        sqlite_with_rowid=False,
    )
    _named(
        "experiments",
        _column("scenario", sa.Text),
        _column("scenario_key", sa.Integer),
        _column("metric", sa.Text),
        _column("goal", sa.JSON),
        _column("good_rating", sa.Double),
        _column("seed", sa.BigInteger),
        _column("started_at", sa.BigInteger),
        sa.Column("stopped_at", sa.BigInteger),
        sa.Column("adopted", sa.Text),
    )
    _keyed(
        "arms",
        {"experiment_key": sa.Integer, "number": sa.Integer},
        _column("name", sa.Text),
        _column("options", sa.JSON),
        _column("weight", sa.Double),
        _column("users", sa.BigInteger, "0"),
        _column("lists", sa.BigInteger, "0"),
        *_outcomes("0"),
        _column("squares", sa.Double, "0"),
    )
    _keyed(
        "participants",
        {"experiment_key": sa.Integer, "user_id": sa.Text},
        _column("arm", sa.Integer),
        _column("since", sa.BigInteger),
        *_outcomes("0"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "recounts",
        _column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        _column("user_id", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_recounts"),
        sqlite_autoincrement=True,
    )
    _keyed("heartbeats", {"hour": sa.Integer}, _column("alive_until", sa.BigInteger), _column("fed", sa.BigInteger))
