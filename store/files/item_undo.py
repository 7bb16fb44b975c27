"""Keeps what the latest item imports replaced, and puts it back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import orjson
import sqlalchemy as sa
from xxhash import xxh3_64_intdigest

from engine.items import Item
from store.database import Database
from store.files import ledger
from store.files.item_edits import CHUNK_ITEMS, Edit, Entry, Gone, apply_edits, find_entries
from store.files.ledger import Import, Kind, Status
from store.files.pace import Pace
from store.journal import Change, announce
from store.schema.imports import absent_items, replaced_items

UNDOABLE_IMPORTS = 5

Replaced = sa.Row[int, str, str, int]


def remember(connection: sa.Connection, record: Import, edits: Sequence[Edit]) -> None:
    rows = [
        {"item_id": item_id, "before": orjson.dumps(before).decode(), "after": _fingerprint(after)}
        for item_id, before, after in edits
    ]
    if rows:
        connection.execute(replaced_items.insert().values(import_id=record.id), rows)


def restore_items(database: Database, record: Import) -> int:
    """Put back what an import replaced, except items that have changed since. Returns how many."""
    pace, restored = Pace(database), 0
    for rows in _remembered(database, record):
        with pace.write() as connection:
            revision = announce(connection, Change.ITEMS)
            current = find_entries(connection, [row.item_id for row in rows])
            edits = [
                Edit(item_id, current[item_id], _decode(before))
                for _, item_id, before, after in rows
                if _fingerprint(current[item_id]) == after
            ]
            apply_edits(database, connection, edits, revision)
            _forget(connection, rows)
        restored += len(edits)
    returned = absent_items.update().where(absent_items.c.returned_in == record.id)
    with database.write() as connection:
        connection.execute(absent_items.delete().where(absent_items.c.left_in == record.id))
        connection.execute(returned.values(returned_in=None))
    return restored


def forget_old_imports(database: Database) -> None:
    """Drop what older imports replaced, so that daily feeds do not fill the database."""
    pace = Pace(database)
    standing = [
        record
        for record in ledger.list_imports(database)
        if record.kind == Kind.ITEMS and record.written and record.status != Status.UNDONE
    ]
    # Several, in case an earlier run was stopped halfway through this.
    for record in standing[UNDOABLE_IMPORTS : 2 * UNDOABLE_IMPORTS]:
        with pace.write() as connection:
            ledger.mark(connection, record, Status.PERMANENT)
        for rows in _remembered(database, record):
            with pace.write() as connection:
                _forget(connection, rows)


def _remembered(database: Database, record: Import) -> Iterator[Sequence[Replaced]]:
    """The first chunk of what an import replaced, again and again. The caller forgets each."""
    its_rows = replaced_items.select().where(replaced_items.c.import_id == record.id)
    while True:
        with database.read() as connection:
            rows = connection.execute(its_rows.order_by(replaced_items.c.item_id).limit(CHUNK_ITEMS)).all()
        if not rows:
            return
        yield rows


def _forget(connection: sa.Connection, rows: Sequence[Replaced]) -> None:
    its_rows = replaced_items.delete().where(replaced_items.c.import_id == rows[-1].import_id)
    connection.execute(its_rows.where(replaced_items.c.item_id <= rows[-1].item_id))


def _fingerprint(entry: Entry) -> int:
    content = replace(entry, listed_at=0) if isinstance(entry, Item) else entry
    return xxh3_64_intdigest(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)) >> 1


def _decode(text: str) -> Entry:
    saved = orjson.loads(text)
    return (
        Gone(saved) if isinstance(saved, str) else Item(**saved | {"categories": tuple(saved["categories"])})
    )
