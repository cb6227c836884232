"""Store events."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "event_types",
        sa.Column("key", sa.SmallInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_event_types"),
        sa.UniqueConstraint("name", name="uq_event_types_name"),
    )
    op.create_table(
        "events",
        sa.Column("user_key", sa.Integer(), nullable=False),
        sa.Column("occurred_at", sa.BigInteger(), nullable=False),
        sa.Column("item_key", sa.Integer(), nullable=False),
        sa.Column("type_key", sa.SmallInteger(), nullable=False),
        sa.Column("value", sa.Double()),
        sa.Column("list_id", sa.Text()),
        sa.ForeignKeyConstraint(["item_key"], ["items.key"], name="fk_events_item_key"),
        sa.ForeignKeyConstraint(["user_key"], ["users.key"], name="fk_events_user_key"),
        sa.PrimaryKeyConstraint("user_key", "occurred_at", "item_key", "type_key", name="pk_events"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_events_item_key", "events", ["item_key"])
    dismissals = sa.text("type_key = 0")
    op.create_index(
        "ix_events_dismissals", "events", ["user_key", "item_key"], sqlite_where=dismissals, postgresql_where=dismissals
    )
    op.create_table(
        "merges",
        sa.Column("visitor", sa.BigInteger(), nullable=False),
        sa.Column("merged_at", sa.BigInteger(), nullable=False),
        sa.Column("user_key", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("visitor", "merged_at", name="pk_merges"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_merges_user_key", "merges", ["user_key"])
    for table in "users", "totals":
        op.add_column(table, sa.Column("events", sa.BigInteger(), nullable=False, server_default="0"))
