"""The queues of what must be counted again, and the lock that every writer of sums takes."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from random import getrandbits
from typing import Any

import sqlalchemy as sa

from store.database import Database
from store.locks import Lock, lock_until_commit


@contextmanager
def tallying(database: Database) -> Iterator[sa.Connection]:
    """A transaction that no merge, deletion or other worker's count overlaps."""
    with database.write() as connection:
        lock_until_commit(connection, Lock.TALLY)
        yield connection


def mark_stale(database: Database, connection: sa.Connection, queue: sa.Table, keys: Collection[Any]) -> None:
    key, mark = queue.c[0].name, getrandbits(62)
    insert = database.insert(queue).on_conflict_do_update(index_elements=[key], set_={"mark": mark})
    if keys:
        connection.execute(insert, [{key: value, "mark": mark} for value in set(keys)])


def peek(connection: sa.Connection, queue: sa.Table, limit: int) -> list[tuple[Any, ...]]:
    """Some (key, mark) pairs. They are counted without any lock, and then claimed."""
    return [tuple(row) for row in connection.execute(queue.select().order_by(queue.c[0].desc()).limit(limit))]


def claim(connection: sa.Connection, queue: sa.Table, peeked: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Dequeue the keys that nothing has marked, counted or deleted since they were peeked at."""
    key = queue.c[0]
    unchanged = key.in_([row[0] for row in peeked]) & sa.tuple_(*queue.c).in_(peeked)
    return list(connection.scalars(queue.delete().where(unchanged).returning(key)))
