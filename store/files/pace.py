"""Lets a running server write between an import's transactions."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from store.database import Database
from store.journal import head_position

BUSY_FOR_SECONDS = 10


class Pace:
    """SQLite's waiting writers poll for the lock rather than queue, so back-to-back transactions starve them.

    While anyone else is writing, each transaction is followed by a pause of twice its length.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._position: int | None = None
        self._busy_until = 0.0

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self._database.write() as connection:
            began = time.monotonic()
            if self._position not in (None, head_position(connection)):
                self._busy_until = began + BUSY_FOR_SECONDS
            yield connection
            self._position = head_position(connection)
        if self._database.is_sqlite and began < self._busy_until:
            time.sleep(2 * (time.monotonic() - began))
