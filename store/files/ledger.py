"""The record of imports."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import sqlalchemy as sa

from engine.events import now
from store.database import Database
from store.schema.imports import imports


class Kind(StrEnum):
    EVENTS = "events"
    ITEMS = "items"


class Status(StrEnum):
    UNFINISHED = "unfinished"  # being written or undone. If its process has gone, the next import undoes it
    DONE = "done"
    UNDONE = "undone"
    PERMANENT = "permanent"  # what it replaced is no longer kept


@dataclass(frozen=True)
class Import:
    id: int
    kind: str
    files: list[str]
    status: str
    started_at: int
    written: int
    first_id: int | None
    last_id: int | None


def begin(database: Database, kind: Kind, files: Sequence[str], event_ids: range | None = None) -> Import:
    ids = {"first_id": event_ids[0], "last_id": event_ids[-1]} if event_ids else {}
    row = imports.insert().values(
        kind=kind, files=[*files], status=Status.UNFINISHED, started_at=now(), written=0, **ids
    )
    with database.write() as connection:
        return Import(**connection.execute(row.returning(imports)).mappings().one())


def mark(connection: sa.Connection, record: Import, status: Status, written: int | None = None) -> None:
    counted = record.written if written is None else written
    connection.execute(
        imports.update().where(imports.c.id == record.id).values(status=status, written=counted)
    )


def list_imports(database: Database) -> list[Import]:
    """Every import, newest first."""
    with database.read() as connection:
        return [Import(*row) for row in connection.execute(imports.select().order_by(imports.c.id.desc()))]
