"""Locks that the database holds, so that they end with the process that took them."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from enum import IntEnum

import sqlalchemy as sa

from store.database import Database

NAMESPACE = 0x4E425559  # keeps these apart from other programs' advisory locks
POLL_SECONDS = 0.25


class Lock(IntEnum):
    """The jobs that only one process may do at a time."""

    MIGRATION = 1
    TRAINING = 2
    RUN_QUEUE = 3
    WORKER = 4
    RETENTION = 5
    IMPORT = 6
    TALLY = 7


def lock_until_commit(connection: sa.Connection, lock: Lock) -> None:
    """Wait for other transactions that took this lock. SQLite's writers exclude each other anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(NAMESPACE, int(lock))))


@contextmanager
def try_lock(database: Database, lock: Lock) -> Iterator[bool]:
    """Hold a lock for the block, without holding up any writer. Yields False if another has it."""
    with (_sqlite_lock if database.is_sqlite else _postgres_lock)(database, lock) as held:
        yield held


@contextmanager
def wait_for_lock(
    database: Database, lock: Lock, on_wait: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Hold a lock for the block. If another has it, call `on_wait` once and wait."""
    waiting = False
    while True:
        with try_lock(database, lock) as held:
            if held:
                yield
                return
        if not waiting:
            waiting = True
            on_wait()
        time.sleep(POLL_SECONDS)


@contextmanager
def _postgres_lock(database: Database, lock: Lock) -> Iterator[bool]:
    with database.read() as connection:
        held = bool(connection.scalar(sa.select(sa.func.pg_try_advisory_lock(NAMESPACE, int(lock)))))
        try:
            yield held
        finally:
            if held:
                with suppress(sa.exc.DBAPIError):  # a session ends only some time after it is closed
                    connection.execute(sa.select(sa.func.pg_advisory_unlock(NAMESPACE, int(lock))))
                connection.invalidate()  # ending the session frees the lock, even if the server has gone


@contextmanager
def _sqlite_lock(database: Database, lock: Lock) -> Iterator[bool]:
    path = f"{database.url.database}-{lock.name.lower()}.lock"
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
        try:
            connection.execute("PRAGMA journal_mode = OFF")
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
        yield connection.in_transaction
