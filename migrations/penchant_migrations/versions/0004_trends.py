"""Feed live counts, and train on events."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "feed",
        sa.Column("slot", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("stored_at", sa.BigInteger(), nullable=False),
        sa.Column("newest", sa.BigInteger(), nullable=False),
        sa.Column("actions", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("slot", "number", name="pk_feed"),
    )
    op.add_column("totals", sa.Column("fed", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("state", sa.Column("goal", sa.JSON()))
    op.add_column("versions", sa.Column("events", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("versions", sa.Column("fed", sa.JSON()))
    op.drop_index("ix_events_item_key", "events")
    op.create_index("ix_events_item_key", "events", ["item_key", "user_key", "occurred_at"])
