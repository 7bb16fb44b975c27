"""Whether a log has enough to learn from. The worker asks often, so this is cheap and needs no torch."""

import sqlalchemy as sa

from engine.events import Behaviors
from store.database import Database
from store.schema.log import events

LEAST_PURCHASES = 30
LEAST_BUYERS = 5
LEAST_ITEMS = 5


def shortfall(database: Database, behaviors: Behaviors) -> str | None:
    """What is missing, as a message, or None."""
    target, found = behaviors.names[-1], []
    needs = {events.c.id: LEAST_PURCHASES, events.c.user_id: LEAST_BUYERS, events.c.item_id: LEAST_ITEMS}
    with database.read() as connection:
        for column, least in needs.items():
            some = sa.select(column).where(events.c.event == target).distinct().limit(least)
            found.append(len(connection.execute(some).all()))
    return describe_shortfall(target, *found)


def describe_shortfall(target: str, purchases: int, buyers: int, items: int) -> str | None:
    if purchases >= LEAST_PURCHASES and buyers >= LEAST_BUYERS and items >= LEAST_ITEMS:
        return None
    have = [
        f"{count} of {least} {what}"
        for count, least, what in (
            (purchases, LEAST_PURCHASES, f"'{target}' events"),
            (buyers, LEAST_BUYERS, "users with one"),
            (items, LEAST_ITEMS, "items with one"),
        )
        if count < least
    ]
    return (
        f"Too little data to train: the log has {', '.join(have)}. Import or post more events. "
        "Until then Nextbuy recommends from each user's own items and from trends."
    )
