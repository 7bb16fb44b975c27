"""Named values that every process of one installation shares."""

import sqlalchemy as sa

from store.database import Database
from store.schema.log import facts


def read_fact(connection: sa.Connection, name: str) -> str | None:
    value: str | None = connection.scalar(sa.select(facts.c.value).where(facts.c.name == name))
    return value


def write_fact(database: Database, connection: sa.Connection, name: str, value: str) -> None:
    row = database.insert(facts).values(name=name, value=value)
    connection.execute(row.on_conflict_do_update(index_elements=[facts.c.name], set_={"value": value}))
