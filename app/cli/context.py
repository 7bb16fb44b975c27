"""What every command starts with."""

from rich.console import Console

from app.settings import Settings
from store.database import Database
from store.migrate import migrate

# Messages and progress go to stderr, so stdout holds only results. Shops' text is never markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def open_database(settings: Settings) -> Database:
    """Connect, bring the schema up to date and say which database this is."""
    database = Database(settings.database_location)
    migrate(database)
    console.print(f"Using the database {database}", style="dim")
    return database
