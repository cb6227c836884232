"""Migrates over the connection that Penchant hands in; the `alembic` command gets the configured database."""

from alembic import context
from sqlalchemy import Connection

from penchant import settings
from penchant.store.database import Database
from penchant.store.tables import metadata


def run(conn: Connection) -> None:
    context.configure(connection=conn, target_metadata=metadata, transactional_ddl=True, render_as_batch=True)
    context.run_migrations()


if "connection" in context.config.attributes:
    run(context.config.attributes["connection"])
else:
    Database(settings.load()).write(run)
