"""The two reads that serving repeats: the log's tail, and one user's history. Each is one statement."""

from typing import NamedTuple

import orjson
import sqlalchemy as sa

from engine.events import Event
from engine.history import VERBATIM_EVENTS
from engine.shopper import Row
from store.database import Database
from store.schema.log import changes, events, fences, head
from store.values import user_digest

TAIL_POSITIONS = 2_000
PLAIN_HISTORY_ROWS = 5_000

Logged = tuple[int, Event]  # with its position


class Tail(NamedTuple):
    """What the log holds after some position and up to `position`. Its end is at `head`."""

    position: int
    head: int
    events: list[Logged]
    changes: list[tuple[str, str | None]]  # a kind may be one that only a newer release knows


class History(NamedTuple):
    """A user's events as of `position`, and the moment of their latest fence."""

    position: int
    cleared_at: int
    rows: list[Row]


class Reader:
    """Holds the statements, so that they are built and compiled once."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._tail = _tail_statement(database)
        theirs = sa.select(events.c.item_id, events.c.event, events.c.at).where(
            events.c.user_id == sa.bindparam("user_id")
        )
        self._history = _history_statement(
            database, theirs.limit(sa.literal_column(str(PLAIN_HISTORY_ROWS))).subquery()
        )
        self._long_history = _history_statement(database, _without_old_repeats(theirs.cte()))

    def tail(self, after: int, up_to: int | None = None) -> Tail:
        last = min(after + TAIL_POSITIONS, up_to or after + TAIL_POSITIONS)
        with self._database.read() as connection:
            end, new_events, new_changes = connection.execute(
                self._tail, {"after": after, "last": last}
            ).one()
        return Tail(
            min(last, end),
            end,
            [
                (position, Event(user_id, item_id, event, at, bool(trusted)))
                for position, user_id, item_id, event, at, trusted in sorted(orjson.loads(new_events))
            ],
            [(kind, subject) for kind, subject in orjson.loads(new_changes)],
        )

    def histories(self, user_ids: list[str]) -> list[History]:
        with self._database.read() as connection:
            return [self._history_of(connection, user_id) for user_id in user_ids]

    def _history_of(self, connection: sa.Connection, user_id: str) -> History:
        for statement in (self._history, self._long_history):
            found = connection.execute(statement, {"user_id": user_id, "digest": user_digest(user_id)}).one()
            history = History(found[0], found[1] or 0, orjson.loads(found[2]))
            if len(history.rows) < PLAIN_HISTORY_ROWS:
                break
        return history


def _tail_statement(database: Database) -> sa.Executable:
    after, last = sa.bindparam("after", type_=sa.BigInteger), sa.bindparam("last", type_=sa.BigInteger)
    event = [events.c[name] for name in ("id", *Event._fields)]
    new_events = sa.select(database.packed(*event)).where(events.c.id > after, events.c.id <= last)
    new_changes = sa.select(database.packed(changes.c.kind, changes.c.subject)).where(
        changes.c.position > after, changes.c.position <= last
    )
    return sa.select(head.c.position, new_events.scalar_subquery(), new_changes.scalar_subquery())


def _history_statement(database: Database, rows: sa.Subquery) -> sa.Executable:
    cleared_at = sa.select(sa.func.max(fences.c.at)).where(fences.c.user_digest == sa.bindparam("digest"))
    packed = sa.select(database.packed(*rows.c))
    return sa.select(head.c.position, cleared_at.scalar_subquery(), packed.scalar_subquery())


def _without_old_repeats(rows: sa.CTE) -> sa.Subquery:
    """All that state keeps: the newest events and, of the rest, the last of each item and behavior."""
    cut = sa.select(rows.c.at).order_by(rows.c.at.desc()).offset(VERBATIM_EVENTS - 1).limit(1).correlate(None)
    boundary = sa.func.coalesce(cut.scalar_subquery(), 0)
    older = sa.select(rows.c.item_id, rows.c.event, sa.func.max(rows.c.at)).where(rows.c.at < boundary)
    return sa.union_all(
        sa.select(rows).where(rows.c.at >= boundary), older.group_by(rows.c.item_id, rows.c.event)
    ).subquery()
