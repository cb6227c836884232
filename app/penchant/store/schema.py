"""Opens the database: migrates it, or checks that it is migrated."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from penchant.errors import Conflict, NotFound
from penchant.settings import Settings
from penchant.store import state
from penchant.store.database import Database

_MIGRATION_LOCK = 0x70656E6368616E74


def migrate(settings: Settings) -> Database:
    """Creates what is missing, upgrades the schema and applies the configured scale. Safe to run twice at once."""
    settings.data_dir.mkdir(0o700, parents=True, exist_ok=True)
    if not any(settings.data_dir.iterdir()):  # a folder that holds other things is not ours to close
        settings.data_dir.chmod(0o700)
    db = Database(settings)
    if db.file:
        db.file.path.parent.mkdir(parents=True, exist_ok=True)
        with db.sole_writer(), db.connect() as conn:
            db.file.path.chmod(0o600)
            conn.exec_driver_sql("PRAGMA journal_mode = WAL")
    db.write(_upgrade)
    if (settings.rating_min, settings.rating_max) != (None, None):
        db.write_alone(state.set_scale, settings.rating_min, settings.rating_max, on_purpose=False)
    return db


def open_migrated(settings: Settings) -> Database:
    db = Database(settings)
    if db.file and not db.file.path.exists():
        raise NotFound(f"there is no database at {db.file.path}; run `penchant serve` first, or set PENCHANT_DATA_DIR")
    if db.peek(_is_behind):
        raise Conflict("the database's schema is not up to date; run `penchant migrate`")
    return db


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "penchant_migrations:.")
    return config


def _is_behind(conn: Connection) -> bool:
    scripts = ScriptDirectory.from_config(_config())
    current = MigrationContext.configure(conn).get_current_revision()
    if current and current not in {script.revision for script in scripts.walk_revisions()}:
        raise Conflict(f"the database (schema {current}) is newer than this program; upgrade Penchant")
    return current != scripts.get_current_head()


def _upgrade(conn: Connection) -> None:
    if conn.dialect.name == "postgresql":
        conn.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    if _is_behind(conn):
        config = _config()
        config.attributes["connection"] = conn
        command.upgrade(config, "head")
