"""A copy of an embedded installation, taken while it runs."""

import shutil
import tempfile
from pathlib import Path

from engine.errors import NextbuyError
from store.database import Database
from store.registry import Registry

DATABASE_FILE = "nextbuy.db"
MODELS_FOLDER = "models"


def back_up(registry: Registry, folder: Path) -> None:
    """Write a new data folder: the database as of one moment, and the bundles that it names."""
    if not registry.database.is_sqlite:
        raise NextbuyError("This backs up SQLite. For Postgres, run pg_dump and then copy the model storage.")
    if folder.exists():
        raise NextbuyError(f"{folder} exists. Name a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        partial = Path(scratch, folder.name)
        partial.mkdir(mode=0o700)
        with registry.database.read() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(partial / DATABASE_FILE),))
        for version in _versions_named_by(partial):
            shutil.copytree(registry.fetch(version), partial / MODELS_FOLDER / version)
        partial.rename(folder)


def _versions_named_by(folder: Path) -> list[str]:
    copy = Database(f"sqlite:///{folder / DATABASE_FILE}")
    try:
        return [record.version for record in Registry(copy, str(folder / MODELS_FOLDER), folder).kept()]
    finally:
        copy.close()
