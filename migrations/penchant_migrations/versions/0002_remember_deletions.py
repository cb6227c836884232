"""Remember deletions, first arrivals, the artifact store, and which items each version knows."""

import secrets
import time

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "deletions",
        sa.Column("subject", sa.BigInteger(), nullable=False),
        sa.Column("part", sa.BigInteger(), nullable=False),
        sa.Column("deleted_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("subject", "part", name="pk_deletions"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "arrivals",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("arrived_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_arrivals"),
        sqlite_with_rowid=False,
    )
    op.add_column("state", sa.Column("deleted_at", sa.BigInteger()))
    op.add_column("state", sa.Column("salt", sa.Text()))
    op.add_column("state", sa.Column("artifact_store", sa.JSON()))
    op.execute(sa.text("UPDATE state SET salt = :salt").bindparams(salt=secrets.token_hex(16)))

    op.add_column("versions", sa.Column("last_item_key", sa.Integer(), nullable=False, server_default="0"))
    op.execute("UPDATE versions SET last_item_key = (SELECT coalesce(max(key), 0) FROM items)")

    # A rating dated in the future would block changes until that time.
    now = sa.bindparam("now", time.time_ns() // 1000, sa.BigInteger())
    op.execute(sa.text("UPDATE ratings SET rated_at = :now WHERE rated_at > :now").bindparams(now))

    if op.get_bind().dialect.name == "postgresql":  # SQLite's row numbers have 64 bits already
        op.alter_column("revisions", "id", type_=sa.BigInteger())
        op.execute("ALTER SEQUENCE revisions_id_seq AS bigint")
