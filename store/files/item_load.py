"""Merges staged rows into the catalogue in short transactions, keeping what it takes to undo that."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import orjson
import sqlalchemy as sa
from xxhash import xxh3_64_intdigest

from engine.errors import NextbuyError
from engine.items import Item
from store.catalogue import MAX_ATTRIBUTES, find_items, save_items
from store.database import Database
from store.files import ledger
from store.files.item_rows import Patch, staged_patches
from store.files.ledger import Import, Kind, Status
from store.files.pace import Pace
from store.files.report import Progress
from store.files.workspace import Workspace, batches
from store.journal import Change, announce
from store.schema.catalogue import items
from store.schema.imports import absent_items, imports, replaced_items

CHUNK_ITEMS = 1_000
UNDOABLE_IMPORTS = 5


class Edit(NamedTuple):
    """One item's change. None stands for an item that is not listed."""

    item_id: str
    before: Item | None
    after: Item | None


@dataclass
class ItemCounts:
    new: int = 0
    changed: int = 0
    absent: int = 0

    def count(self, edits: Sequence[Edit]) -> None:
        new = sum(edit.before is None for edit in edits)
        self.new += new
        self.changed += len(edits) - new


class ItemLoader:
    """Moves the workspace's table `items` into the database. A `full` feed lists all that is for sale."""

    def __init__(self, database: Database, workspace: Workspace, *, full: bool) -> None:
        self.database, self.workspace, self.full = database, workspace, full
        self.counts = ItemCounts()
        self._pace = Pace(database)

    def find_absent(self) -> int:
        """Make the table `absent`, of available items that the feed leaves out. Returns how many are available."""
        self.workspace.fill("on_sale", "item_id TEXT", self._on_sale() if self.full else ())
        self.workspace.run("CREATE TABLE absent AS FROM on_sale ANTI JOIN items USING (item_id)")
        self.counts.absent = self.workspace.value("SELECT count(*) FROM absent")
        return int(self.workspace.value("SELECT count(*) FROM on_sale"))

    def load(self, record: Import | None, progress: Progress) -> None:
        """Write the changed rows as that import or, with none, only count them."""
        for batch in batches(staged_patches(self.workspace), CHUNK_ITEMS):
            patches = dict(batch)
            with self.database.read() as connection:
                returning = self._returning(connection, patches)
                edits = _edits(connection, patches, returning)
            if record and (edits or returning):
                with self._pace.write() as connection:
                    revision = announce(
                        connection, Change.ITEMS
                    )  # from here on, no other writer comes between
                    edits = _edits(
                        connection, {edit.item_id: patches[edit.item_id] for edit in edits}, returning
                    )
                    _remember(connection, record, edits)
                    _apply(self.database, connection, edits, revision)
                    back = absent_items.update().where(absent_items.c.item_id.in_(returning))
                    connection.execute(back.values(returned_in=record.id))
            self.counts.count(edits)
            progress(len(batch))
        if record:
            self._note_absent(record)
            self._finish(record)

    def _on_sale(self) -> Iterator[Sequence[str]]:
        page = sa.select(items.c.item_id).where(items.c.available, ~items.c.deleted).order_by(items.c.item_id)
        after = ""
        with self.database.read() as connection:
            while rows := connection.execute(
                page.where(items.c.item_id > after).limit(10 * CHUNK_ITEMS)
            ).all():
                yield from rows
                after = rows[-1].item_id

    def _returning(self, connection: sa.Connection, item_ids: Collection[str]) -> set[str]:
        """Those that an earlier full feed left out."""
        if not self.full:
            return set()
        away = sa.select(absent_items.c.item_id).where(absent_items.c.returned_in.is_(None))
        return set(connection.scalars(away.where(absent_items.c.item_id.in_(item_ids))))

    def _note_absent(self, record: Import) -> None:
        for batch in batches(self.workspace.stream("FROM absent"), CHUNK_ITEMS):
            item_ids = [item_id for (item_id,) in batch]
            with self._pace.write() as connection:
                listed = find_items(connection, item_ids).values()
                _remember(
                    connection,
                    record,
                    [Edit(item.item_id, item, replace(item, available=False)) for item in listed],
                )
                connection.execute(absent_items.delete().where(absent_items.c.item_id.in_(item_ids)))
                connection.execute(
                    absent_items.insert(), [{"item_id": id_, "left_in": record.id} for id_ in item_ids]
                )

    def _finish(self, record: Import) -> None:
        """Every absent item leaves the shelves in the step that completes the import."""
        counts = self.counts
        with self.database.write() as connection:
            if counts.absent:
                left = sa.select(absent_items.c.item_id).where(absent_items.c.left_in == record.id)
                revision = announce(connection, Change.ITEMS)
                connection.execute(
                    items.update().where(items.c.item_id.in_(left)).values(available=False, revision=revision)
                )
            ledger.mark(connection, record, Status.DONE, counts.new + counts.changed + counts.absent)


def restore_items(database: Database, record: Import) -> int:
    """Put back what an import replaced, except items that have changed since. Returns how many."""
    pace, restored = Pace(database), 0
    for rows in _replaced(database, record):
        with pace.write() as connection:
            revision = announce(connection, Change.ITEMS)
            current = find_items(connection, [row.item_id for row in rows])
            edits = [
                Edit(row.item_id, current.get(row.item_id), _decode(row.before))
                for row in rows
                if _fingerprint(current.get(row.item_id)) == row.after
            ]
            _apply(database, connection, edits, revision)
            _forget(connection, record, rows[-1].item_id)
        restored += len(edits)
    with database.write() as connection:
        connection.execute(absent_items.delete().where(absent_items.c.left_in == record.id))
        connection.execute(
            absent_items.update().where(absent_items.c.returned_in == record.id).values(returned_in=None)
        )
    return restored


def forget_old_imports(database: Database) -> None:
    """Drop what older imports replaced, so that daily feeds do not fill the database."""
    pace = Pace(database)
    records = [
        record for record in ledger.list_imports(database) if record.kind == Kind.ITEMS and record.written
    ]
    old = [record for record in records if record.status != Status.UNDONE][UNDOABLE_IMPORTS:]
    with database.write() as connection:
        connection.execute(
            imports.update()
            .where(imports.c.id.in_([record.id for record in old if record.status == Status.DONE]))
            .values(status=Status.PERMANENT)
        )
    for record in old[:UNDOABLE_IMPORTS]:
        for rows in _replaced(database, record):
            with pace.write() as connection:
                _forget(connection, record, rows[-1].item_id)


def _replaced(database: Database, record: Import) -> Iterator[Sequence[sa.Row[int, str, str | None, int]]]:
    """The first chunk of what an import replaced, again and again. The caller forgets each."""
    first = (
        replaced_items.select()
        .where(replaced_items.c.import_id == record.id)
        .order_by(replaced_items.c.item_id)
    )
    while True:
        with database.read() as connection:
            rows = connection.execute(first.limit(CHUNK_ITEMS)).all()
        if not rows:
            return
        yield rows


def _forget(connection: sa.Connection, record: Import, up_to: str) -> None:
    connection.execute(
        replaced_items.delete().where(
            replaced_items.c.import_id == record.id, replaced_items.c.item_id <= up_to
        )
    )


def _edits(
    connection: sa.Connection, patches: Mapping[str, list[Patch]], returning: Collection[str]
) -> list[Edit]:
    """The changes that these rows make. A row that changes nothing makes none."""
    listed = find_items(connection, [*patches])
    deleted = [item_id for item_id, rows in patches.items() if "deleted" in rows[-1]]
    buried = set(
        connection.scalars(sa.select(items.c.item_id).where(items.c.deleted, items.c.item_id.in_(deleted)))
    )
    edits = []
    for item_id, rows in patches.items():
        before = listed.get(item_id)
        if "deleted" in rows[-1]:
            edits += [] if item_id in buried else [Edit(item_id, before, None)]
            continue
        after = before or Item(item_id)
        for patch in [{"available": True, "attributes": {}}, *rows] if item_id in returning else rows:
            after = Item(item_id) if "deleted" in patch else _patched(after, patch)
        if after != before:
            edits.append(Edit(item_id, before, after))
    return edits


def _patched(item: Item, patch: Patch) -> Item:
    attributes = {
        name: value for name, value in (item.attributes | patch["attributes"]).items() if value is not None
    }
    if len(attributes) > MAX_ATTRIBUTES:
        raise NextbuyError(
            f"Item {item.item_id!r} would have over {MAX_ATTRIBUTES} attributes. Drop some columns."
        )
    return replace(
        item, **patch | {"attributes": attributes, "listed_at": item.listed_at or patch.get("listed_at", 0)}
    )


def _apply(database: Database, connection: sa.Connection, edits: Sequence[Edit], revision: int) -> None:
    save_items(database, connection, [edit.after for edit in edits if edit.after], revision)
    gone = [Item(edit.item_id, available=False) for edit in edits if not edit.after]
    save_items(database, connection, gone, revision, deleted=True)


def _remember(connection: sa.Connection, record: Import, edits: Sequence[Edit]) -> None:
    rows = [
        {
            "import_id": record.id,
            "item_id": item_id,
            "before": before and orjson.dumps(before).decode(),
            "after": _fingerprint(after),
        }
        for item_id, before, after in edits
    ]
    if rows:
        connection.execute(replaced_items.insert(), rows)


def _fingerprint(item: Item | None) -> int:
    content = item and replace(item, listed_at=0)
    return xxh3_64_intdigest(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)) >> 1


def _decode(text: str | None) -> Item | None:
    fields = orjson.loads(text or "null")
    return Item(**fields | {"categories": tuple(fields["categories"])}) if fields else None
