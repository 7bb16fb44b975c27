"""Events a day by name, kept for each block of ids, so that any change to the log costs one short recount."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

import sqlalchemy as sa

from engine.events import DAY
from store.database import Database
from store.measuring.stale import claim, peek, tallying
from store.measuring.totals import add_to
from store.schema.analytics import block_counts, event_counts, stale_blocks
from store.schema.log import events

BLOCK_BITS = 14
BLOCKS_AT_ONCE = 4

Counts = list[tuple[int, str, int]]  # day, event, how many


def block_of(event_id: int) -> int:
    return event_id >> BLOCK_BITS


def every_block(connection: sa.Connection) -> Iterator[int]:
    """The blocks that hold events, or did when they were last counted."""
    yield from connection.scalars(sa.select(block_counts.c.block)).all()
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
            claimed = claim(connection, stale_blocks, stale)
            _replace(database, connection, {block: counted[block] for block in claimed})
    return bool(stale)


def events_by_day(database: Database) -> dict[int, dict[str, int]]:
    """Day number to event name to count. Undated events are on day 0."""
    days: dict[int, dict[str, int]] = {}
    with database.read() as connection:
        for day, name, count in connection.execute(event_counts.select().where(event_counts.c.events > 0)):
            days.setdefault(day, {})[name] = count
    return days


def latest_users(database: Database, limit: int) -> list[str]:
    """Some users from the end of the log."""
    latest = sa.select(events.c.user_id).order_by(events.c.id.desc()).limit(1 << BLOCK_BITS)
    with database.read() as connection:
        return list(dict.fromkeys(connection.scalars(latest)))[:limit]


def _count(connection: sa.Connection, block: int) -> Counts:
    day = (events.c.at // DAY).label("day")
    in_block = events.c.id.between(block << BLOCK_BITS, ((block + 1) << BLOCK_BITS) - 1)
    counts = sa.select(day, events.c.event, sa.func.count()).where(in_block).group_by(day, events.c.event)
    return [(number, event, count) for number, event, count in connection.execute(counts).all()]


def _replace(database: Database, connection: sa.Connection, counted: dict[int, Counts]) -> None:
    """Set these blocks' counts, and move the totals by the difference."""
    removal = block_counts.delete().where(block_counts.c.block.in_(counted))
    before = connection.scalars(removal.returning(block_counts.c.counts)).all()
    change: Counter[tuple[int, str]] = Counter()
    for sign, blocks in ((-1, before), (1, counted.values())):
        for day, event, count in chain.from_iterable(blocks):
            change[day, event] += sign * count
    if rows := [{"block": block, "counts": counts} for block, counts in counted.items() if counts]:
        connection.execute(block_counts.insert(), rows)
    moves = [{"day": day, "event": event, "events": count} for (day, event), count in change.items() if count]
    add_to(database, connection, event_counts, ["events"], moves)
