"""Removes what is too old to keep."""

import sqlalchemy as sa

from engine.events import UNDATED, Behaviors, now
from store.database import Database
from store.journal import CHANGES_KEPT, lock_log
from store.measuring.rewrites import remove_events
from store.schema.log import changes, events
from store.trends import rebuild_checkpoint

SLICE_ROWS = 5_000


def expire_events(database: Database, behaviors: Behaviors, before: int) -> int:
    """Delete the events dated before a moment, in short transactions, and count them. Undated ones stay."""
    is_expired = (events.c.at < before) & (events.c.at != UNDATED)
    expired_ids = sa.select(events.c.id).where(is_expired).order_by(events.c.id).limit(SLICE_ROWS)
    removed, unread = 0, expired_ids
    try:
        while True:
            with database.read() as connection:
                ids = connection.execute(unread).scalars().all()
            if not ids:
                return removed
            with database.write() as connection:
                lock_log(connection)
                removed += remove_events(database, connection, events.c.id.in_(ids))
            unread = expired_ids.where(events.c.id > ids[-1])
    finally:
        if removed:
            rebuild_checkpoint(database, behaviors)


def prune_changes(database: Database) -> None:
    """Drop notices that every worker has long had. One that was away for so long reloads everything."""
    with database.write() as connection:
        connection.execute(changes.delete().where(changes.c.at < now() - CHANGES_KEPT))
