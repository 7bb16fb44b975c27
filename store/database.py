"""The SQL database: SQLite with no server, or Postgres."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from engine.errors import NextbuyError

SQLITE_BUSY_SECONDS = 30
CONNECT_SECONDS = 2


class Database:
    """A pool of connections. `read()` commits nothing; `write()` is one durable transaction."""

    def __init__(self, location: str) -> None:
        self.url = _parse(location)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(self.url) if self.is_sqlite else _postgres_engine(self.url)

    def __str__(self) -> str:
        return (
            str(self.url.database) if self.is_sqlite else str(self.url.set(drivername="postgresql", query={}))
        )

    def read(self) -> sa.Connection:
        """A connection on which each statement stands alone."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction, committed when the block ends."""
        with self.engine.begin() as connection:
            # IMMEDIATE waits for SQLite's write lock; a deferred upgrade would fail at once.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            yield connection

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that has this database's `on_conflict_*` methods."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def close(self) -> None:
        self.engine.dispose()


def _parse(location: str) -> sa.URL:
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database:
        return url
    raise NextbuyError("NEXTBUY_DATABASE_URL must look like postgresql://user@host/name or sqlite:///file.")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True)
    engine = sa.create_engine(
        url, hide_parameters=True, connect_args={"isolation_level": None, "timeout": SQLITE_BUSY_SECONDS}
    )

    @sa.event.listens_for(engine, "connect")
    def make_durable(connection: Any, _record: Any) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    return sa.create_engine(
        url, hide_parameters=True, connect_args={"autocommit": True, "connect_timeout": CONNECT_SECONDS}
    )
