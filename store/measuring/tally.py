"""Keeps the sums in step with the log, in short steps that any worker may take and none has to finish."""

from collections.abc import Iterator

import sqlalchemy as sa

from engine.events import Behaviors
from store.database import Database
from store.facts import read_fact, write_fact
from store.journal import head_position
from store.measuring.event_counts import block_of, every_block, recount_blocks
from store.measuring.stale import mark_stale, tallying
from store.measuring.user_sums import USERS_AT_ONCE, is_action, recount_users
from store.schema.analytics import exposures, stale_blocks, stale_users, user_credits
from store.schema.log import events, facts, trend_checkpoint

POSITION_FACT = "tallied_position"
SWEEP_FACT = "tally_sweep_after"  # exists while all users are gone through, after history was rewritten
POSITIONS_AT_ONCE = 20_000


def tally_steps(database: Database, behaviors: Behaviors) -> Iterator[bool]:
    """Yields after each short step, and ends when the sums cover the log as it was at the first one.

    What arrives meanwhile is left for next time, or a busy shop would never be done counting.
    """
    target = behaviors.names[behaviors.target]
    with database.read() as connection:
        end = head_position(connection)
    while (
        _follow_log(database, target, end)
        or recount_blocks(database)
        or recount_users(database, target)
        or _sweep_users(database)
    ):
        yield True


def _follow_log(database: Database, target: str, end: int) -> bool:
    with database.read() as connection:
        if int(read_fact(connection, POSITION_FACT) or -1) >= end:
            return False
    with tallying(database) as connection:
        tallied = read_fact(connection, POSITION_FACT)
        after = int(tallied or 0)
        until = min(head_position(connection), after + POSITIONS_AT_ONCE)
        blocks = set(range(block_of(after + 1), block_of(until) + 1))
        # An import, its undoing and retention each end by revising the trend checkpoint.
        rewritten_at = connection.scalar(sa.select(trend_checkpoint.c.revision)) or 0
        if tallied is None or after < rewritten_at <= until:
            blocks.update(every_block(connection))
            write_fact(database, connection, SWEEP_FACT, "")
        mark_stale(database, connection, stale_blocks, blocks)
        actors = sa.select(events.c.user_id).where(events.c.id.between(after + 1, until), is_action(target))
        mark_stale(database, connection, stale_users, connection.scalars(actors).all())
        write_fact(database, connection, POSITION_FACT, str(until))
    return True


def _sweep_users(database: Database) -> bool:
    with database.read() as connection:
        if read_fact(connection, SWEEP_FACT) is None:
            return False
    with tallying(database) as connection:
        if (after := read_fact(connection, SWEEP_FACT)) is None:
            return False
        found: set[str] = set()
        for user_id in (user_credits.c.user_id, exposures.c.user_id):
            following = sa.select(user_id).distinct().where(user_id > after).order_by(user_id)
            found.update(connection.scalars(following.limit(USERS_AT_ONCE)))
        if user_ids := sorted(found)[:USERS_AT_ONCE]:
            mark_stale(database, connection, stale_users, user_ids)
            write_fact(database, connection, SWEEP_FACT, user_ids[-1])
        else:
            connection.execute(facts.delete().where(facts.c.name == SWEEP_FACT))
    return True
