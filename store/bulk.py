"""Reads the whole log, in short statements that hold no snapshot open."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from engine.events import Event
from store.database import Database
from store.schema.imports import imports
from store.schema.log import events

BATCH = 50_000
LOWEST_ID = -(1 << 63)


def event_rows(database: Database, first_id: int, last_id: int) -> Iterator[Sequence[tuple[Any, ...]]]:
    """Batches of (id, user_id, item_id, event, at, trusted), in the order of their ids."""
    while first_id <= last_id:
        with database.read() as connection:
            # The driver's own tuples: wrapping millions of rows would double the time.
            result = connection.exec_driver_sql(
                "SELECT id, user_id, item_id, event, at, trusted FROM events "
                f"WHERE id BETWEEN {first_id:d} AND {last_id:d} ORDER BY id LIMIT {BATCH}"
            )
            rows = result.cursor.fetchall()
            result.close()
        if not rows:
            return
        yield rows
        first_id = rows[-1][0] + 1


def event_batches(database: Database, first_id: int, last_id: int) -> Iterator[list[Event]]:
    """The events whose ids are in a range, ends included."""
    for rows in event_rows(database, first_id, last_id):
        yield [Event(*row[1:]) for row in rows]


def oldest_of_newest(database: Database, count: int) -> tuple[int, int] | None:
    """The (moment, id) from which on there are `count` events, or None if the log has no more than that."""
    with database.read() as connection:
        if connection.execute(sa.select(events.c.id).offset(count).limit(1)).first() is None:
            return None
        newest = sa.select(events.c.at, events.c.id).order_by(events.c.at.desc(), events.c.id.desc())
        at, event_id = connection.execute(newest.offset(count - 1).limit(1)).one()
        return at, event_id


def imported_since(database: Database, moment: int) -> list[tuple[int, int]]:
    """The id ranges of the imports that began after a moment."""
    ranges = sa.select(imports.c.first_id, imports.c.last_id)
    with database.read() as connection:
        rows = connection.execute(ranges.where(imports.c.started_at > moment, imports.c.last_id.is_not(None)))
        return [(first, last) for first, last in rows]
