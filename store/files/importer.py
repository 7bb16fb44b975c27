"""Runs imports, one at a time. Each is either completed or undone, however its process ends."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from engine.errors import NextbuyError
from engine.events import Behaviors
from store.database import Database
from store.files import ledger
from store.files.event_load import EventLoader, free_ids, remove_events
from store.files.item_load import ItemCounts, ItemLoader
from store.files.item_undo import forget_old_imports, restore_items
from store.files.ledger import Import, Kind, Status
from store.files.report import Progress, Staged, StagedEvents, StagedItems
from store.files.workspace import Workspace
from store.locks import Lock, try_lock

MAX_ABSENT_SHARE = 0.5


@dataclass(frozen=True)
class EventCounts:
    added: int
    duplicates: int
    erased: int


class Importer:
    """Get one from `importing`."""

    def __init__(self, database: Database, behaviors: Behaviors) -> None:
        self.database, self.behaviors = database, behaviors
        self.recovered = [
            record for record in ledger.list_imports(database) if record.status == Status.UNFINISHED
        ]
        for record in self.recovered:
            self._undo(record)

    def add_events(
        self, workspace: Workspace, staged: StagedEvents, progress: Progress
    ) -> tuple[Import, EventCounts]:
        ids = free_ids(self.database, staged.rows)
        loader = EventLoader(self.database, workspace)
        with self._recorded(Kind.EVENTS, staged, ids) as record:
            loader.load(ids, progress)
            if loader.added:
                from store.trends import add_imported  # loads the engine, which item feeds do without

                workspace.shrink()
                add_imported(self.database, self.behaviors, loader.observe)
            with self.database.write() as connection:
                ledger.mark(connection, record, Status.DONE, loader.added)
        return record, EventCounts(loader.added, staged.rows - loader.added - loader.erased, loader.erased)

    def add_items(
        self,
        workspace: Workspace,
        staged: StagedItems,
        progress: Progress,
        *,
        full: bool = False,
        force: bool = False,
    ) -> tuple[Import, ItemCounts]:
        loader = _item_loader(self.database, workspace, staged, full=full, force=force)
        with self._recorded(Kind.ITEMS, staged) as record:
            loader.load(record, progress)
        forget_old_imports(self.database)
        return record, loader.counts

    def undo(self, import_id: int) -> tuple[Import, int]:
        """Take an import back. Returns it, and how many events were removed or items put back."""
        record = next(
            (record for record in ledger.list_imports(self.database) if record.id == import_id), None
        )
        if record is None:
            raise NextbuyError(f"There is no import {import_id}. `nextbuy import list` shows them.")
        if record.status == Status.PERMANENT:
            raise NextbuyError(f"Import {import_id} is too old to undo. Import a correct feed with --full.")
        return record, 0 if record.status == Status.UNDONE else self._undo(record)

    @contextmanager
    def _recorded(self, kind: Kind, staged: Staged, ids: range | None = None) -> Iterator[Import]:
        names = [file.path.name.encode(errors="replace").decode() for file in staged.files]
        record = ledger.begin(self.database, kind, names, ids)
        try:
            yield record
        except BaseException:
            with suppress(sa.exc.DBAPIError):  # with the database gone, the next import undoes this one
                self._undo(record)
            raise

    def _undo(self, record: Import) -> int:
        with self.database.write() as connection:
            ledger.mark(connection, record, Status.UNFINISHED)
        count = restore_items(self.database, record) if record.kind == Kind.ITEMS else 0
        if record.first_id is not None and record.last_id is not None:
            from store.trends import rebuild_checkpoint

            count = remove_events(self.database, range(record.first_id, record.last_id + 1))
            rebuild_checkpoint(self.database, self.behaviors)
        with self.database.write() as connection:
            ledger.mark(connection, record, Status.UNDONE)
        return count


@contextmanager
def importing(database: Database, behaviors: Behaviors, scratch: Path) -> Iterator[Importer]:
    """Take the import lock, and clear up after a killed import: its rows, and its files in `scratch`."""
    with try_lock(database, Lock.IMPORT) as held:
        if not held:
            raise NextbuyError("Another import is running on this database. Try again when it has finished.")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True, exist_ok=True)
        yield Importer(database, behaviors)


def preview_items(
    database: Database, workspace: Workspace, staged: StagedItems, *, full: bool, force: bool
) -> ItemCounts:
    """What importing the staged rows would do."""
    loader = _item_loader(database, workspace, staged, full=full, force=force)
    loader.load(None, lambda _rows: None)
    return loader.counts


def _item_loader(
    database: Database, workspace: Workspace, staged: StagedItems, *, full: bool, force: bool
) -> ItemLoader:
    loader = ItemLoader(database, workspace, full=full)
    available = loader.find_absent()
    if full and staged.unnamed and not force:
        raise NextbuyError(
            f"Nothing was imported: {staged.unnamed:,} skipped rows name no item, so --full cannot tell "
            "which items are absent. Fix those rows, or give --force."
        )
    if loader.counts.absent > MAX_ABSENT_SHARE * available and not force:
        raise NextbuyError(
            f"Nothing was imported: this feed leaves out {loader.counts.absent:,} of the {available:,} "
            "available items, so it looks cut short. Check the export, or give --force if they are gone."
        )
    return loader
