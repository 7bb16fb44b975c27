"""Tables of running totals."""

from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from store.database import Database


def add_to(
    database: Database,
    connection: sa.Connection,
    table: sa.Table,
    columns: Iterable[str],
    rows: Sequence[Mapping[str, object]],
) -> None:
    """Insert rows or, where one with that primary key exists, add to its `columns`."""
    insert = database.insert(table)
    sums = {name: table.c[name] + insert.excluded[name] for name in columns}
    if rows:
        connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=sums), rows)
