"""Merges staged rows into the catalogue in short transactions."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from store.catalogue import find_items
from store.database import Database
from store.files import ledger
from store.files.item_edits import CHUNK_ITEMS, Edit, Gone, Patch, apply_edits, find_edits
from store.files.item_rows import staged_patches
from store.files.item_undo import remember
from store.files.ledger import Import, Status
from store.files.pace import Pace
from store.files.report import Progress
from store.files.workspace import Workspace, batches
from store.journal import Change, announce
from store.schema.catalogue import items
from store.schema.imports import absent_items

PAGE_IDS = 10_000


@dataclass
class ItemCounts:
    new: int = 0
    changed: int = 0
    absent: int = 0


class ItemLoader:
    """Moves the workspace's table `items` into the database. A `full` feed lists all that is for sale."""

    def __init__(self, database: Database, workspace: Workspace, *, full: bool) -> None:
        self.database, self.workspace, self.full = database, workspace, full
        self.counts = ItemCounts()
        self._pace = Pace(database)

    def find_absent(self) -> int:
        """Make the table `absent`, of available items that the feed lacks. Returns how many are available."""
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
                patches |= {item_id: [{"available": True}, *patches[item_id]] for item_id in returning}
                edits = find_edits(connection, patches, full=self.full)
            if record and (edits or returning):
                edits = self._write(
                    record, {edit.item_id: patches[edit.item_id] for edit in edits}, returning
                )
            new = sum(isinstance(edit.before, Gone) for edit in edits)
            self.counts.new += new
            self.counts.changed += len(edits) - new
            progress(len(batch))
        if record:
            self._note_absent(record)
            self._finish(record)

    def _write(self, record: Import, patches: dict[str, list[Patch]], returning: set[str]) -> list[Edit]:
        returned = absent_items.update().where(absent_items.c.item_id.in_(returning))
        with self._pace.write() as connection:
            revision = announce(connection, Change.ITEMS)
            # Again, now that no other writer can come between.
            edits = find_edits(connection, patches, full=self.full)
            remember(connection, record, edits)
            apply_edits(self.database, connection, edits, revision)
            connection.execute(returned.values(returned_in=record.id))
        return edits

    def _on_sale(self) -> Iterator[Sequence[str]]:
        ids = sa.select(items.c.item_id).where(items.c.available, ~items.c.deleted)
        page, after = ids.order_by(items.c.item_id).limit(PAGE_IDS), ""
        with self.database.read() as connection:
            while rows := connection.execute(page.where(items.c.item_id > after)).all():
                yield from rows
                after = rows[-1].item_id

    def _returning(self, connection: sa.Connection, item_ids: Collection[str]) -> set[str]:
        """Those that an earlier full feed left out."""
        away = sa.select(absent_items.c.item_id).where(absent_items.c.returned_in.is_(None))
        return set(connection.scalars(away.where(absent_items.c.item_id.in_(item_ids))) if self.full else ())

    def _note_absent(self, record: Import) -> None:
        for batch in batches(self.workspace.stream("FROM absent"), CHUNK_ITEMS):
            item_ids = [item_id for (item_id,) in batch]
            marks = [{"item_id": item_id, "left_in": record.id} for item_id in item_ids]
            with self._pace.write() as connection:
                listed = find_items(connection, item_ids).values()
                edits = [Edit(item.item_id, item, replace(item, available=False)) for item in listed]
                remember(connection, record, edits)
                connection.execute(absent_items.delete().where(absent_items.c.item_id.in_(item_ids)))
                connection.execute(absent_items.insert(), marks)

    def _finish(self, record: Import) -> None:
        """Every absent item leaves the shelves in the step that completes the import."""
        counts = self.counts
        left = sa.select(absent_items.c.item_id).where(absent_items.c.left_in == record.id)
        withdrawal = items.update().where(items.c.item_id.in_(left)).values(available=False)
        with self.database.write() as connection:
            if counts.absent:
                connection.execute(withdrawal.values(revision=announce(connection, Change.ITEMS)))
            ledger.mark(connection, record, Status.DONE, counts.new + counts.changed + counts.absent)
