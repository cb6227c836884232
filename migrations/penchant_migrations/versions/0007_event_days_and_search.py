"""Count events by day and type, and spell titles for a search that forgives punctuation."""

import sqlalchemy as sa
from alembic import op

from penchant.store.search import searchable

revision = "0007"
down_revision = "0006"

ITEMS_AT_ONCE = 10_000


def upgrade() -> None:
    op.create_table(
        "event_days",
        sa.Column("day", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("type_key", sa.SmallInteger(), autoincrement=False, nullable=False),
        sa.Column("slot", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("events", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("day", "type_key", "slot", name="pk_event_days"),
        sqlite_with_rowid=False,
    )
    day = "CASE WHEN occurred_at > 0 THEN occurred_at / 86400000000 ELSE 0 END"
    op.execute(f"INSERT INTO event_days SELECT {day}, type_key, 0, count(*) FROM events GROUP BY 1, 2")

    conn, after = op.get_bind(), 0
    following = sa.text(f"SELECT key, id, title FROM items WHERE key > :after ORDER BY key LIMIT {ITEMS_AT_ONCE}")
    while rows := conn.execute(following, {"after": after}).all():
        spelled = [{"key": key, "search": searchable(item, title)} for key, item, title in rows]
        conn.execute(sa.text("UPDATE items SET search = :search WHERE key = :key"), spelled)
        after = rows[-1].key
