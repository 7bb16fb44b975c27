"""The chain of behaviors that a database's events, trends and models were recorded under."""

import sqlalchemy as sa

from engine.errors import NextbuyError
from engine.events import Behaviors
from store.database import Database
from store.schema.log import events, facts, trend_checkpoint

FACT = "behaviors"


def require_behaviors(database: Database, behaviors: Behaviors) -> None:
    """Refuse a chain that would give stored events another meaning. Without events, any chain is taken."""
    wanted = ",".join(behaviors.names)
    with database.read() as connection:
        if recorded_behaviors(connection) == wanted:
            return
    with database.write() as connection:
        recorded = recorded_behaviors(connection)
        if recorded not in (None, wanted) and connection.scalar(sa.select(events.c.id).limit(1)) is not None:
            raise NextbuyError(
                f"NEXTBUY_BEHAVIORS is {wanted}, but this database's events were stored under {recorded}. "
                "Set it back, or stop every server and run `nextbuy migrate --change-behaviors`."
            )
        if recorded != wanted:
            record_behaviors(database, connection, behaviors)


def recorded_behaviors(connection: sa.Connection) -> str | None:
    names: str | None = connection.scalar(sa.select(facts.c.value).where(facts.c.name == FACT))
    return names


def record_behaviors(database: Database, connection: sa.Connection, behaviors: Behaviors) -> None:
    """Adopt a chain, and drop the trends that were counted under the old one."""
    names = ",".join(behaviors.names)
    row = database.insert(facts).values(name=FACT, value=names)
    connection.execute(row.on_conflict_do_update(index_elements=[facts.c.name], set_={"value": names}))
    connection.execute(trend_checkpoint.delete())
