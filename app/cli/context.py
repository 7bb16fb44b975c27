"""What every command starts with."""

from rich.console import Console

from app.settings import Settings
from engine.errors import NextbuyError
from store.behaviors import require_behaviors
from store.database import Database
from store.migrate import SCHEMA_VERSION, migrate, schema_version

# Messages and progress go to stderr, so stdout holds only results. Shops' text is never markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def open_database(settings: Settings) -> Database:
    """Connect, bring the schema up to date and say which database this is."""
    database = connect(settings)
    if settings.auto_migrate:
        upgrade(database)
    elif schema_version(database) < SCHEMA_VERSION:
        raise NextbuyError("The database's schema is not up to date. Run `nextbuy migrate`.")
    require_behaviors(database, settings.chain)
    return database


def connect(settings: Settings) -> Database:
    """Say which database this is, and change nothing in it."""
    database = Database(settings.database_location)
    console.print(f"Using the database {database}", style="dim")
    return database


def upgrade(database: Database) -> None:
    """Create or migrate the schema, and say so."""
    found = migrate(database)
    if found == 0:
        console.print("Created a new, empty database there.")
    elif found < SCHEMA_VERSION:
        console.print(f"Migrated it from format {found} to {SCHEMA_VERSION}.")
