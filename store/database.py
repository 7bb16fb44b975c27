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
POOL = {"pool_size": 10, "max_overflow": 10}
# A peer that vanishes without closing the connection is noticed in seconds, not in hours.
KEEPALIVE = {
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}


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

    def packed(self, *columns: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
        """An aggregate that gives all rows as one JSON array of arrays.

        A driver lets go of the GIL for each row it fetches, and beside a busy loop it waits to get it back.
        """
        if self.is_sqlite:
            return sa.func.json_group_array(sa.func.json_array(*columns), type_=sa.Text)
        rows = sa.cast(sa.func.json_agg(sa.func.json_build_array(*columns)), sa.Text)
        return sa.func.coalesce(rows, sa.literal_column("'[]'"))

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
        url,
        hide_parameters=True,
        connect_args={"isolation_level": None, "timeout": SQLITE_BUSY_SECONDS},
        **POOL,
    )

    @sa.event.listens_for(engine, "connect")
    def make_durable(connection: Any, _record: Any) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    defaults = {"connect_timeout": CONNECT_SECONDS, **KEEPALIVE}
    options = {name: value for name, value in defaults.items() if name not in url.query}
    return sa.create_engine(url, hide_parameters=True, connect_args={"autocommit": True, **options}, **POOL)
