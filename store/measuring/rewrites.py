"""What a merge or a deletion owes the sums. Each runs inside its transaction, which holds the log's lock."""

import sqlalchemy as sa

from store.database import Database
from store.locks import Lock, lock_until_commit
from store.measuring.event_counts import block_of
from store.measuring.exposures import Exposure, add_exposures
from store.measuring.stale import mark_stale
from store.measuring.user_sums import replace_credits
from store.schema.analytics import exposures, stale_blocks, stale_users
from store.schema.log import events


def remove_events(database: Database, connection: sa.Connection, which: sa.ColumnElement[bool]) -> int:
    """Delete some events, have their blocks and users counted again, and return how many there were."""
    removed = connection.execute(events.delete().where(which).returning(events.c.id, events.c.user_id)).all()
    if removed:
        lock_until_commit(connection, Lock.TALLY)
        mark_stale(database, connection, stale_blocks, {block_of(event_id) for event_id, _ in removed})
        mark_stale(database, connection, stale_users, {user_id for _, user_id in removed})
    return len(removed)


def forget_user(database: Database, connection: sa.Connection, user_id: str) -> None:
    """Take a user's credits out of the totals, before their rows are deleted."""
    lock_until_commit(connection, Lock.TALLY)
    replace_credits(database, connection, {user_id: {}})


def merge_user(
    database: Database, connection: sa.Connection, guest_id: str, account_id: str, until: int
) -> None:
    """Move a guest's part of the sums to an account."""
    lock_until_commit(connection, Lock.TALLY)
    removal = exposures.delete().where(exposures.c.user_id == guest_id, exposures.c.at <= until)
    moved = connection.execute(removal.returning(*exposures.c[Exposure._fields])).all()
    add_exposures(database, connection, (Exposure(account_id, *row[1:]) for row in moved))
    mark_stale(database, connection, stale_users, [guest_id, account_id])
