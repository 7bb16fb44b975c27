"""Writes the log and the catalogue as JSON Lines that import again unchanged.

Fields named nextbuy_* carry what a shop's own files never have, such as each event's identity.
"""

import gzip
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import orjson
import sqlalchemy as sa

from engine.items import Item
from store.catalogue import changed_items
from store.database import Database
from store.files.report import Progress
from store.files.workspace import batches
from store.journal import head_position
from store.schema.log import events
from store.values import format_moment

PAGE_ROWS = 10_000
AS_STORED = ("user_id", "item_id", "event", "event_id", "quantity", "value", "order_id", "recommendation_id")
ITEM_FIELDS = [field.name for field in fields(Item) if field.name != "listed_at"]

Record = dict[str, Any]


def event_records(database: Database) -> Iterator[Record]:
    """Every event that was stored when the export began, in short reads."""
    with database.read() as connection:
        page = (
            events.select()
            .where(events.c.id <= head_position(connection))
            .order_by(events.c.id)
            .limit(PAGE_ROWS)
        )
        unread: sa.ColumnElement[bool] = sa.true()
        while rows := connection.execute(page.where(unread)).mappings().all():
            yield from map(_event_record, rows)
            unread = events.c.id > rows[-1]["id"]


def item_records(database: Database) -> Iterator[Record]:
    """Every item, and the ids of deleted ones, which must stay off the shelves."""
    for listed, deleted, _unlisted in changed_items(database):
        for item in listed:
            yield {name: getattr(item, name) for name in ITEM_FIELDS} | {"nextbuy_listed_at": item.listed_at}
        for item_id in deleted:
            yield {"item_id": item_id, "nextbuy_deleted": True}


def write_records(path: Path, records: Iterable[Record], progress: Progress) -> int:
    """Write JSON Lines, and count them."""
    count = 0
    with private_file(path) as file:
        for batch in batches(records, PAGE_ROWS // 10):
            file.write(b"".join(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in batch))
            count += len(batch)
            progress(len(batch))
    return count


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO | gzip.GzipFile]:
    """A file that only its owner can read, and that appears once it is whole. NAME.gz is gzipped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".nextbuy-", dir=path.parent) as folder:
        partial = Path(folder, path.name)
        partial.touch(mode=0o600)
        with (
            gzip.open(partial, "wb", compresslevel=1) if path.suffix == ".gz" else partial.open("wb") as file
        ):
            yield file
        partial.replace(path)


def _event_record(row: sa.RowMapping) -> Record:
    record = {name: row[name] for name in AS_STORED} | {
        "timestamp": format_moment(row["at"]),
        # As text, because many JSON readers round large numbers.
        "nextbuy_identity": None if row["identity"] is None else str(row["identity"]),
        "nextbuy_position": row["id"] if row["identity"] is None else None,
        "nextbuy_guest_id": row["guest_id"],
        "nextbuy_trusted": None if row["trusted"] else False,
    }
    return {name: value for name, value in record.items() if value is not None}
