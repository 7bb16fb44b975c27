"""Events a day by name, kept for each block of ids, so that any change to the log costs one short recount."""

from collections.abc import Iterator

import sqlalchemy as sa

from engine.events import DAY
from store.database import Database
from store.measuring.stale import claim, peek, tallying
from store.schema.analytics import event_counts, stale_blocks
from store.schema.log import events

BLOCK_BITS = 14
BLOCKS_AT_ONCE = 4


def block_of(event_id: int) -> int:
    return event_id >> BLOCK_BITS


def every_block(connection: sa.Connection) -> Iterator[int]:
    """The blocks that hold events, or did when they were last counted."""
    yield from connection.scalars(sa.select(event_counts.c.block).distinct()).all()
    first_from = sa.select(sa.func.min(events.c.id)).where(events.c.id >= sa.bindparam("start"))
    start = -(2**63)
    while (event_id := connection.scalar(first_from, {"start": start})) is not None:
        yield block_of(event_id)
        start = (block_of(event_id) + 1) << BLOCK_BITS


def recount_blocks(database: Database) -> bool:
    """Count a few stale blocks, and say whether there were any."""
    with database.read() as connection:
        stale = peek(connection, stale_blocks, BLOCKS_AT_ONCE)
        counted = {block: _count(connection, block) for block, _ in stale}
    if stale:
        with tallying(database) as connection:
            blocks = claim(connection, stale_blocks, stale)
            connection.execute(event_counts.delete().where(event_counts.c.block.in_(blocks)))
            if rows := [row for block in blocks for row in counted[block]]:
                connection.execute(event_counts.insert(), rows)
    return bool(stale)


def events_by_day(database: Database) -> dict[int, dict[str, int]]:
    """Day number to event name to count, in day order. Undated events are on day 0."""
    day, event = event_counts.c.day, event_counts.c.event
    sums = sa.select(day, event, sa.func.sum(event_counts.c.events)).group_by(day, event).order_by(day)
    days: dict[int, dict[str, int]] = {}
    with database.read() as connection:
        for number, name, count in connection.execute(sums):
            days.setdefault(number, {})[name] = int(count)
    return days


def latest_users(database: Database, limit: int) -> list[str]:
    """Some users from the end of the log."""
    latest = sa.select(events.c.user_id).order_by(events.c.id.desc()).limit(1 << BLOCK_BITS)
    with database.read() as connection:
        return list(dict.fromkeys(connection.scalars(latest)))[:limit]


def _count(connection: sa.Connection, block: int) -> list[dict[str, object]]:
    day = (events.c.at // DAY).label("day")
    in_block = events.c.id.between(block << BLOCK_BITS, ((block + 1) << BLOCK_BITS) - 1)
    counts = sa.select(day, events.c.event, sa.func.count()).where(in_block).group_by(day, events.c.event)
    return [{"block": block, "day": d, "event": e, "events": n} for d, e, n in connection.execute(counts)]
