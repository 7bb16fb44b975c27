"""Merging a guest into an account, and exporting or deleting everything about a user."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from engine.errors import NextbuyError
from engine.events import now
from store.database import Database
from store.fences import Fence, guests_of, last_fence, put_fence
from store.journal import Change, announce, lock_log
from store.measuring.rewrites import forget_user, merge_user, remove_events
from store.schema import metadata
from store.schema.log import events, fences
from store.values import format_moment, user_digest

GUEST_PREFIX = "guest-"  # of the ids that Nextbuy mints

_EXPORTED = ("guest_id", "item_id", "event", "event_id", "quantity", "value", "order_id", "recommendation_id")

# Found by their column, so that a new table about users cannot be left out of an export or a deletion.
_OTHER_TABLES = [table for table in metadata.tables.values() if "user_id" in table.c and table is not events]


class MergeRefusedError(NextbuyError):
    """The merge looks like a mistake, and could not be undone."""


class Rewrite(NamedTuple):
    """Whose histories changed, at which position, and how many events were moved or removed."""

    user_ids: list[str]
    position: int
    events: int


def merge(
    database: Database,
    guest_id: str,
    account_id: str,
    *,
    until: int | None = None,
    refuse_event: str | None = None,
) -> Rewrite:
    """Give the account the guest's events dated up to `until` (default: all), now and when they come late.

    An id that has a `refuse_event` not marked as a guest's is taken for an account.
    A merge that a later fence covers does nothing.
    """
    if guest_id == account_id:
        raise MergeRefusedError("An id cannot be merged into itself. Name the account.")
    if account_id.startswith(GUEST_PREFIX):
        raise MergeRefusedError(
            "The id to merge into is a guest's. Put the guest in the path, and the account in `into`."
        )
    with database.write() as connection:
        position = lock_log(connection)  # so that no event comes in between
        account_fence = last_fence(connection, account_id)
        if until is None:
            until = _present(connection, guest_id)
        elif any(fence and until <= fence.at for fence in (last_fence(connection, guest_id), account_fence)):
            return Rewrite([], position, 0)
        _require_guest(connection, guest_id, refuse_event)
        if account_fence and account_fence.account_id:
            raise MergeRefusedError(
                "The id to merge into is itself a guest of an account. Name that account."
            )
        moved = _move_events(database, connection, guest_id, account_id, until)
        merge_user(database, connection, guest_id, account_id, until)
        position = put_fence(connection, guest_id, Fence(until, account_id))
        if moved:
            position = announce(connection, Change.USER, user_digest(account_id))
        return Rewrite([guest_id, account_id], position, moved)


def delete(database: Database, user_id: str) -> Rewrite:
    """Remove the user and their guest ids from every table. What stays is a digest of each id, as a fence."""
    with database.write() as connection:
        position = lock_log(connection)
        accounts, removed = _withdraw_from_accounts(database, connection, user_id)
        erased = [user_id, *guests_of(connection, user_id)]
        _disown_fences(connection, fences.c.account_id == user_id)
        for erased_id in erased:
            position = put_fence(connection, erased_id, Fence(_present(connection, erased_id), None))
            removed += remove_events(database, connection, events.c.user_id == erased_id)
            forget_user(database, connection, erased_id)
            for table in _OTHER_TABLES:
                connection.execute(table.delete().where(table.c.user_id == erased_id))
        return Rewrite(erased + accounts, position, removed)


def export(database: Database, user_id: str) -> dict[str, Any]:
    """Everything stored about a user, with events oldest first."""
    columns = [events.c[name] for name in _EXPORTED]
    theirs = (
        sa.select(events.c.at, *columns).where(events.c.user_id == user_id).order_by(events.c.at, events.c.id)
    )
    with database.read() as connection:
        return {
            "user_id": user_id,
            "merged_ids": guests_of(connection, user_id),
            "events": [
                {"timestamp": format_moment(at), **dict(zip(_EXPORTED, values, strict=True))}
                for at, *values in connection.execute(theirs)
            ],
            "derived": {str(table.name): _rows_about(connection, table, user_id) for table in _OTHER_TABLES},
        }


def _rows_about(connection: sa.Connection, table: sa.Table, user_id: str) -> list[dict[str, Any]]:
    rows = connection.execute(table.select().where(table.c.user_id == user_id)).mappings()
    return [{str(name): value for name, value in row.items() if name != "user_id"} for row in rows]


def _present(connection: sa.Connection, user_id: str) -> int:
    """Now, or later if a replica whose clock runs ahead has dated one of this user's events."""
    newest = connection.execute(
        sa.select(sa.func.max(events.c.at)).where(events.c.user_id == user_id)
    ).scalar()
    return max(now(), newest or 0)


def _require_guest(connection: sa.Connection, guest_id: str, refuse_event: str | None) -> None:
    if connection.execute(sa.select(fences.c.at).where(fences.c.account_id == guest_id).limit(1)).first():
        raise MergeRefusedError(
            "This id is an account: guests were merged into it. Accounts are never merged."
        )
    purchases = sa.select(events.c.id).where(
        events.c.user_id == guest_id, events.c.event == refuse_event, events.c.guest_id.is_(None)
    )
    if refuse_event and connection.execute(purchases.limit(1)).first():
        raise MergeRefusedError(
            'This id has purchases, so it may be an account. If it is a guest, send "guest_checkout": true.'
        )


def _move_events(
    database: Database, connection: sa.Connection, guest_id: str, account_id: str, until: int
) -> int:
    moving = (events.c.user_id == guest_id) & (events.c.at <= until)
    other = events.alias()
    is_copy = sa.exists().where(other.c.user_id == account_id, other.c.identity == events.c.identity)
    remove_events(database, connection, moving & is_copy)
    return connection.execute(
        events.update().where(moving).values(user_id=account_id, guest_id=guest_id)
    ).rowcount


def _withdraw_from_accounts(
    database: Database, connection: sa.Connection, guest_id: str
) -> tuple[list[str], int]:
    """Remove what was submitted under this id from the accounts that it was merged into."""
    its_merges = (fences.c.user_digest == user_digest(guest_id)) & fences.c.account_id.is_not(None)
    accounts = list(connection.execute(sa.select(fences.c.account_id).where(its_merges).distinct()).scalars())
    removed = remove_events(
        database, connection, events.c.user_id.in_(accounts) & (events.c.guest_id == guest_id)
    )
    _disown_fences(connection, its_merges)
    for account_id in accounts:
        announce(connection, Change.USER, user_digest(account_id))
    return accounts, removed


def _disown_fences(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    connection.execute(fences.update().where(which).values(account_id=None, guest_id=None))
