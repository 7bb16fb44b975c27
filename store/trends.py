"""The trend checkpoint, from which a worker starts without reading the whole log."""

from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from engine.events import Behaviors
from engine.saved_trends import SavedTrends
from engine.shop import Shop
from store.bulk import event_batches
from store.database import Database
from store.journal import Change, announce, head_position, lock_log
from store.schema.log import events, trend_checkpoint

_ROW = 1


class Checkpoint(NamedTuple):
    """The trends of every finished import, and of live events up to `position`."""

    position: int = 0
    revision: int = 0
    trends: bytes | None = None

    def unpacked(self, behaviors: Behaviors) -> SavedTrends:
        return SavedTrends.unpacked(self.trends, behaviors.names)


def read_checkpoint(database: Database) -> Checkpoint:
    with database.read() as connection:
        # Not back to the pool: libpq keeps a connection's buffer as large as it has ever been.
        connection.detach()
        row = connection.execute(
            sa.select(*(trend_checkpoint.c[name] for name in Checkpoint._fields))
        ).first()
    return Checkpoint(*row) if row else Checkpoint()


def save_progress(database: Database, checkpoint: Checkpoint) -> None:
    """Store a worker's trends, unless the stored ones are further on or hold an import it has not seen."""
    is_older = (trend_checkpoint.c.revision == checkpoint.revision) & (
        trend_checkpoint.c.position < checkpoint.position
    )
    with database.write() as connection:
        connection.detach()
        _store(database, connection, checkpoint, where=is_older)


def add_imported(database: Database, behaviors: Behaviors, observe: Callable[[Shop], None]) -> None:
    """Have `observe` count an import's events, and tell the workers that histories have changed."""

    def extend(shop: Shop, stored: Checkpoint) -> int:
        shop.load_trends(stored.unpacked(behaviors))
        observe(shop)
        return stored.position

    _revise(database, behaviors, extend)


def rebuild_checkpoint(database: Database, behaviors: Behaviors) -> None:
    """Count every event afresh, after some were removed, and tell the workers."""

    def recount(shop: Shop, _stored: Checkpoint) -> int:
        with database.read() as connection:
            position = head_position(connection)
            first_id = connection.execute(sa.select(sa.func.min(events.c.id))).scalar()
        if first_id is not None:
            _observe(database, shop, first_id, position)
        return position

    _revise(database, behaviors, recount)


def _revise(database: Database, behaviors: Behaviors, count: Callable[[Shop, Checkpoint], int]) -> None:
    """Count without holding a lock, and start again if another revision came first."""
    while True:
        stored, shop = read_checkpoint(database), Shop(behaviors)
        position = count(shop, stored)
        trends = shop.save_trends().packed()
        with database.write() as connection:
            lock_log(connection)
            if (connection.execute(sa.select(trend_checkpoint.c.revision)).scalar() or 0) == stored.revision:
                _store(
                    database, connection, Checkpoint(position, announce(connection, Change.HISTORY), trends)
                )
                return


def _observe(database: Database, shop: Shop, first_id: int, last_id: int) -> None:
    for batch in event_batches(database, first_id, last_id):
        shop.observe(batch)


def _store(
    database: Database,
    connection: sa.Connection,
    checkpoint: Checkpoint,
    where: sa.ColumnElement[bool] | None = None,
) -> None:
    insert = database.insert(trend_checkpoint).values(id=_ROW, **checkpoint._asdict())
    values = {name: insert.excluded[name] for name in Checkpoint._fields}
    connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=values, where=where))
