"""Appends live events to the log, many requests' worth in one commit."""

from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict

import orjson
import sqlalchemy as sa

from store.database import Database
from store.fences import Fence, fences_of, owner_of
from store.journal import advance, lock_log
from store.schema.log import events
from store.values import user_digest


class NewEvent(TypedDict):
    """A row of `events` that has no position yet."""

    user_id: str
    item_id: str
    event: str
    at: int
    identity: int | None
    trusted: bool
    guest_id: NotRequired[str]
    event_id: NotRequired[str | None]
    quantity: NotRequired[int | None]
    value: NotRequired[float | None]
    order_id: NotRequired[str | None]
    recommendation_id: NotRequired[str | None]


class Commit(NamedTuple):
    """The n-th event took position `first + n`. `stored` has it under its owner, or None if not new."""

    first: int
    stored: list[NewEvent | None]


# The rows travel as one JSON parameter: orjson writes it many times faster than a driver adapts each value.
_COLUMNS = [column for column in events.c if column.name != "id"]
_NAMES = ", ".join(f'"{column.name}"' for column in _COLUMNS)
_TYPED_NAMES = ", ".join(f'"{column.name}" {column.type}' for column in _COLUMNS).replace("DOUBLE", "FLOAT8")

_SQLITE_INSERT = f"""
INSERT INTO events (id, {_NAMES})
SELECT ? + key, {", ".join(f"json_extract(value, '$.{column.name}')" for column in _COLUMNS)}
FROM json_each(?) WHERE json_extract(value, '$.user_id') IS NOT NULL
ON CONFLICT DO NOTHING
"""

# One statement, so one round trip. It does nothing if any of `digests` has a fence, or if a fence was
# committed while it waited for the head: only then do the locked row and the statement's snapshot differ.
_POSTGRES_APPEND = f"""
WITH taken AS (
    UPDATE log_head SET position = position + %(count)s
    WHERE last_fence = (SELECT last_fence FROM log_head)
        AND NOT EXISTS (SELECT FROM fences WHERE user_digest = ANY(string_to_array(%(digests)s, ',')))
    RETURNING position - %(count)s + 1 AS first
), inserted AS (
    INSERT INTO events (id, {_NAMES})
    SELECT first + ordinality - 1, {_NAMES}
    FROM taken, ROWS FROM (
        json_to_recordset(%(rows)s::json) AS ({_TYPED_NAMES})
    ) WITH ORDINALITY
    WHERE user_id IS NOT NULL
    ON CONFLICT DO NOTHING RETURNING id
)
SELECT first, (SELECT coalesce(json_agg(id)::text, '[]') FROM inserted) FROM taken
"""


def append(database: Database, new: Sequence[NewEvent]) -> Commit:
    """Store the events durably, but for duplicates and those of a deleted past."""
    digests = {user_id: user_digest(user_id) for user_id in {event["user_id"] for event in new}}
    if not database.is_sqlite:
        with database.read() as connection:
            if commit := _append_to_postgres(connection, new, unless_fenced=",".join(digests.values())):
                return commit
    with database.write() as connection:
        if not database.is_sqlite:
            lock_log(connection)  # so that no fence comes between routing and storing
        fences = fences_of(connection, digests.values())
        routed = [_route(connection, event, fences.get(digests[event["user_id"]])) for event in new]
        if database.is_sqlite:
            return _append_to_sqlite(connection, routed)
        commit = _append_to_postgres(connection, routed, unless_fenced="")
        assert commit is not None, "nothing can stop an append that holds the lock"
        return commit


def _route(connection: sa.Connection, event: NewEvent, fences: list[Fence] | None) -> NewEvent | None:
    if fences is None:
        return event
    accounts = {fence.account_id for fence in fences if fence.account_id}
    if accounts and event["identity"] is not None:
        # A retry that comes after the merge finds its first copy in the account.
        copies = sa.select(events.c.id).where(
            events.c.user_id.in_(accounts), events.c.identity == event["identity"]
        )
        if connection.execute(copies).first():
            return None
    owner = owner_of(event["user_id"], event["at"], fences)
    if owner == event["user_id"]:
        return event
    # The next person at a shared browser must not reach the account by backdating an event.
    if owner is None or not event["trusted"]:
        return None
    return {**event, "user_id": owner, "guest_id": event["user_id"]}


def _append_to_postgres(
    connection: sa.Connection, routed: Sequence[NewEvent | None], *, unless_fenced: str
) -> Commit | None:
    parameters = {"count": len(routed), "rows": _as_json(routed), "digests": unless_fenced}
    row = connection.exec_driver_sql(_POSTGRES_APPEND, parameters).first()
    return _commit(row[0], routed, row[1]) if row else None


def _append_to_sqlite(connection: sa.Connection, routed: Sequence[NewEvent | None]) -> Commit:
    first = advance(connection, len(routed)) - len(routed) + 1
    if connection.exec_driver_sql(_SQLITE_INSERT, (first, _as_json(routed))).rowcount == len(routed):
        return Commit(first, list(routed))
    ids = connection.exec_driver_sql("SELECT json_group_array(id) FROM events WHERE id >= ?", (first,))
    return _commit(first, routed, ids.scalar_one())


def _as_json(routed: Sequence[NewEvent | None]) -> str:
    return orjson.dumps([event or {} for event in routed]).decode()


def _commit(first: int, routed: Sequence[NewEvent | None], inserted_ids: str) -> Commit:
    inserted = set(orjson.loads(inserted_ids))
    return Commit(
        first, [event if position in inserted else None for position, event in enumerate(routed, first)]
    )
