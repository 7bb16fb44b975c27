"""What a merge or a deletion owes the sums. Both run in its transaction, before any event is touched."""

import sqlalchemy as sa

from store.database import Database
from store.locks import Lock, lock_until_commit
from store.measuring.event_counts import block_of
from store.measuring.exposures import Exposure, add_exposures
from store.measuring.stale import mark_stale
from store.measuring.user_sums import replace_credits
from store.schema.analytics import exposures, stale_blocks, stale_users
from store.schema.log import events


def forget_user(database: Database, connection: sa.Connection, user_id: str) -> None:
    """Take a user out of every sum."""
    _withdraw(database, connection, user_id)
    event_ids = connection.scalars(sa.select(events.c.id).where(events.c.user_id == user_id))
    mark_stale(database, connection, stale_blocks, set(map(block_of, event_ids)))


def merge_user(database: Database, connection: sa.Connection, guest_id: str, account_id: str) -> None:
    """Move a guest's part of the sums to an account."""
    exposed = _withdraw(database, connection, guest_id)
    add_exposures(database, connection, (exposure._replace(user_id=account_id) for exposure in exposed))
    mark_stale(database, connection, stale_users, [account_id])


def _withdraw(database: Database, connection: sa.Connection, user_id: str) -> list[Exposure]:
    lock_until_commit(connection, Lock.TALLY)
    replace_credits(database, connection, {user_id: {}})
    connection.execute(stale_users.delete().where(stale_users.c.user_id == user_id))
    removal = exposures.delete().where(exposures.c.user_id == user_id)
    return [Exposure(*row) for row in connection.execute(removal.returning(*exposures.c[Exposure._fields]))]
