"""The chain of behaviors that a database's events, trends and models were recorded under."""

import sqlalchemy as sa

from engine.errors import NextbuyError
from engine.events import Behaviors
from store.database import Database
from store.facts import read_fact, write_fact
from store.schema.log import events, trend_checkpoint

FACT = "behaviors"


def require_behaviors(database: Database, behaviors: Behaviors) -> None:
    """Refuse a chain that would give stored events another meaning. Without events, any chain is taken."""
    with database.read() as connection:
        if check_behaviors(connection, behaviors):
            return
    with database.write() as connection:
        if not check_behaviors(connection, behaviors):
            record_behaviors(database, connection, behaviors)


def check_behaviors(connection: sa.Connection, behaviors: Behaviors) -> bool:
    """Whether this is the recorded chain. Raises if events were stored under another."""
    recorded, wanted = recorded_behaviors(connection), ",".join(behaviors.names)
    if recorded not in (None, wanted) and connection.scalar(sa.select(events.c.id).limit(1)) is not None:
        raise NextbuyError(
            f"NEXTBUY_BEHAVIORS is {wanted}, but this database's events were stored under {recorded}. "
            "Set it back, or stop every server and run `nextbuy migrate --change-behaviors`."
        )
    return recorded == wanted


def recorded_behaviors(connection: sa.Connection) -> str | None:
    return read_fact(connection, FACT)


def record_behaviors(database: Database, connection: sa.Connection, behaviors: Behaviors) -> bool:
    """Adopt a chain, and drop the trends that were counted under the old one. Returns whether it is new."""
    names = ",".join(behaviors.names)
    if recorded_behaviors(connection) == names:
        return False
    write_fact(database, connection, FACT, names)
    connection.execute(trend_checkpoint.delete())
    return True
