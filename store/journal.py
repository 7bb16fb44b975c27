"""Positions in the log, and the changes other than events that every worker must hear of."""

from enum import StrEnum

import sqlalchemy as sa

from engine.events import DAY, now
from store.schema.log import changes, head

CHANGES_KEPT = DAY

_ADVANCE = head.update().values(position=head.c.position + sa.bindparam("count")).returning(head.c.position)


class Change(StrEnum):
    """What a worker must refresh."""

    USER = "user"  # one user's history was rewritten; the subject is the digest of their id
    HISTORY = "history"  # an import, its undoing or retention: any user, and the trend checkpoint
    ITEMS = "items"  # the catalogue rows whose revision is this position
    KEYS = "keys"
    MODEL = "model"
    EXPERIMENT = "experiment"


def advance(connection: sa.Connection, count: int = 1) -> int:
    """Take the next `count` positions and return the last. Other writers wait until this one commits."""
    return int(connection.execute(_ADVANCE, {"count": count}).scalar_one())


def lock_log(connection: sa.Connection) -> int:
    """Make other writers wait until this transaction ends, and return the last position."""
    return advance(connection, 0)


def announce(connection: sa.Connection, kind: Change, subject: str | None = None) -> int:
    """Record a change inside the transaction that makes it, and return its position."""
    position = advance(connection)
    connection.execute(changes.insert().values(position=position, at=now(), kind=kind, subject=subject))
    return position


def head_position(connection: sa.Connection) -> int:
    """The position of the last commit."""
    return int(connection.execute(sa.select(head.c.position)).scalar_one())
