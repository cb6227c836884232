"""Give items descriptions and embeddings."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("items", sa.Column("description", sa.Text()))
    op.add_column("items", sa.Column("embedding", sa.LargeBinary()))
    op.add_column("items", sa.Column("created_at", sa.BigInteger()))
    has_one = sa.text("embedding IS NOT NULL")
    op.create_index("ix_items_with_embedding", "items", ["key"], sqlite_where=has_one, postgresql_where=has_one)
    op.create_index("ix_revisions_revision", "revisions", ["revision"])
