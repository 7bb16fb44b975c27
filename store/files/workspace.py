"""A throwaway DuckDB database that spills to disk, so that memory does not grow with a file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import duckdb
import numpy as np
from numpy.typing import NDArray

from engine.errors import NextbuyError

MEMORY_LIMIT = "400MB"
SHRUNK_LIMIT = "64MB"
MAX_THREADS = 2  # each needs buffers of its own within the limit
BATCH_ROWS = 2_000

Row = tuple[Any, ...]
T = TypeVar("T")


class Workspace:
    """Tables and files that last for one import."""

    def __init__(self, folder: Path, connection: duckdb.DuckDBPyConnection) -> None:
        self.folder = folder
        self._connection = connection

    def run(self, sql: str) -> None:
        self.rows(sql)

    def rows(self, sql: str) -> list[Row]:
        return self._connection.execute(sql).fetchall()

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def arrays(self, sql: str) -> list[NDArray[Any]]:
        return [np.asarray(column) for column in self._connection.execute(sql).fetchnumpy().values()]

    def stream(self, sql: str) -> Iterator[Row]:
        """A long result, a little at a time. Other statements may run meanwhile."""
        with closing(self._connection.cursor()) as cursor:
            cursor.execute(sql)
            while batch := cursor.fetchmany(BATCH_ROWS):
                yield from batch

    def shrink(self) -> None:
        """Make room in memory for other work. Simple scans still run."""
        self.run(f"SET memory_limit = '{SHRUNK_LIMIT}'")

    def fill(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        """Make a table of these rows."""
        self.run(f"CREATE OR REPLACE TABLE {table} ({columns})")
        with self._connection.appender(table) as appender:
            for batch in batches(rows, BATCH_ROWS):
                appender.append_rows([*map(tuple, batch)])


@contextmanager
def open_workspace(parent: Path | None = None) -> Iterator[Workspace]:
    """A workspace in a new folder under `parent` (default: the system's temporary folder)."""
    with TemporaryDirectory(prefix="nextbuy-", dir=parent) as folder:
        settings: dict[str, Any] = {
            "memory_limit": MEMORY_LIMIT,
            "threads": min(MAX_THREADS, os.cpu_count() or 1),
            "temp_directory": str(Path(folder, "spill")),
            "autoinstall_known_extensions": False,
        }
        with closing(duckdb.connect(config=settings)) as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            try:
                yield Workspace(Path(folder), connection)
            except duckdb.Error as error:
                raise NextbuyError(
                    f"The import stopped: {summary(error)} "
                    f"Check the file, and that {Path(folder).parent} has room."
                ) from error


def literal(text: object) -> str:
    """Text as an SQL constant."""
    return "'" + str(text).replace("'", "''") + "'"


def summary(error: Exception) -> str:
    """The first line of a library's message. The rest advises on options that Nextbuy does not have."""
    return str(error).partition("\n")[0].rstrip(". ") + "."


def batches(values: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(values)
    while batch := list(islice(remaining, size)):
        yield batch
