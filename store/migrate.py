"""Brings a database's schema up to this release."""

from pathlib import Path

from alembic import command
from alembic.config import Config

from store.database import Database


def migrate(database: Database) -> None:
    """Create or upgrade the schema, in one transaction."""
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")))
    with database.write() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
