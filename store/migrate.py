"""Brings a database's schema up to this release."""

from pathlib import Path

import sqlalchemy as sa

from engine.errors import NextbuyError
from store.database import Database
from store.locks import Lock, wait_for_lock

# The newest revision in store/migrations. Knowing it spares an up-to-date start the import of Alembic.
SCHEMA_VERSION = 1
MIGRATIONS = Path(__file__).with_name("migrations")


def schema_version(database: Database) -> int:
    """0 for an empty database. One from a newer release is refused."""
    # Not connecting leaves the first connection to `migrate`, under its lock: SQLite fails two that race.
    file = Path(str(database.url.database))
    if database.is_sqlite and not (file.exists() and file.stat().st_size):
        return 0
    with database.read() as connection:
        return _known_version(connection)


def migrate(database: Database) -> int:
    """Create or upgrade the schema atomically, once however many try. Returns the version it found."""
    if schema_version(database) == SCHEMA_VERSION:
        return SCHEMA_VERSION

    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with wait_for_lock(database, Lock.MIGRATION), database.write() as connection:
        found = _known_version(connection)
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
    return found


def _known_version(connection: sa.Connection) -> int:
    if not sa.inspect(connection).has_table("alembic_version"):
        return 0
    revision = str(connection.scalar(sa.text("SELECT version_num FROM alembic_version")) or 0)
    if not revision.isdecimal():
        raise NextbuyError("This database belongs to another program. Give Nextbuy a database of its own.")
    if int(revision) > SCHEMA_VERSION:
        raise NextbuyError(
            f"The database has format {revision}, and this Nextbuy reads formats up to {SCHEMA_VERSION}. "
            "Upgrade Nextbuy, or restore the backup from before the upgrade."
        )
    return int(revision)
