"""The steps of each import command, with progress on the terminal."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import rich.progress

from app.cli.context import console, open_database
from app.cli.import_reports import counted, say, show_events, show_items
from app.settings import Settings
from store.files import importer
from store.files.event_rows import stage_events
from store.files.item_rows import stage_items
from store.files.ledger import Kind, Status, list_imports
from store.files.options import EventOptions, FileOptions
from store.files.report import Progress
from store.files.workspace import Workspace, open_workspace

CHECKING = "Reading and checking"


def import_events(
    settings: Settings, paths: Sequence[Path], reading: FileOptions, options: EventOptions
) -> None:
    with _importing(settings) as (session, workspace):
        with console.status(CHECKING):
            staged = stage_events(workspace, paths, settings.chain, reading, options)
        show_events(staged, reading, options)
        with progress_bar("Importing", staged.rows) as progress:
            record, counts = session.add_events(workspace, staged, progress)
    if counts.erased:
        say(f"Left out {counted(counts.erased, 'event')} of deleted users.")
    added, duplicates = counted(counts.added, "event"), counted(counts.duplicates, "duplicate")
    say(f"Import {record.id}: added {added}; {duplicates}.")
    if counts.added:
        say(f"To take it back: nextbuy import undo {record.id}")


def preview_events(
    settings: Settings, paths: Sequence[Path], reading: FileOptions, options: EventOptions
) -> None:
    with open_workspace() as workspace:
        with console.status(CHECKING):
            staged = stage_events(workspace, paths, settings.chain, reading, options)
        show_events(staged, reading, options)
    say(f"Dry run: {counted(staged.rows, 'event')} can be imported. No database was opened.")


def import_items(
    settings: Settings,
    paths: Sequence[Path],
    reading: FileOptions,
    *,
    full: bool = False,
    force: bool = False,
) -> None:
    with _importing(settings) as (session, workspace):
        with console.status(CHECKING):
            staged = stage_items(workspace, paths, reading)
        with progress_bar("Importing", staged.rows) as progress:
            record, counts = session.add_items(workspace, staged, progress, full=full, force=force)
    show_items(staged, reading, counts, f"Import {record.id}")
    if counts.new or counts.changed or counts.absent:
        say(f"To take it back: nextbuy import undo {record.id}")


def preview_items(
    settings: Settings, paths: Sequence[Path], reading: FileOptions, *, full: bool, force: bool
) -> None:
    with (
        closing(open_database(settings)) as database,
        open_workspace() as workspace,
        console.status(CHECKING),
    ):
        staged = stage_items(workspace, paths, reading)
        counts = importer.preview_items(database, workspace, staged, full=full, force=force)
    show_items(staged, reading, counts, "Dry run")
    say("Nothing was imported.")


def undo_import(settings: Settings, import_id: int) -> None:
    with _importing(settings) as (session, _workspace):
        with console.status("Undoing"):
            record, count = session.undo(import_id)
        later = [
            other
            for other in list_imports(session.database)
            if other.id > import_id and other.status == Status.DONE
        ]
    if record.status == Status.UNDONE:
        say(f"Import {import_id} was undone already.")
    elif record.kind == Kind.ITEMS:
        say(f"Undid import {import_id}: restored {counted(count, 'item')}. Later changes were kept.")
    else:
        say(f"Undid import {import_id}: removed {counted(count, 'event')}. Run `nextbuy train` again.")
        if any(other.kind == Kind.EVENTS for other in later):
            say("If a later import had some of these events as duplicates, run it again to restore them.")


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Progress]:
    columns = *rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn()
    with rich.progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        yield partial(bar.advance, bar.add_task(title, total=total))


@contextmanager
def _importing(settings: Settings) -> Iterator[tuple[importer.Importer, Workspace]]:
    scratch = settings.data_dir / "import-scratch"
    with (
        closing(open_database(settings)) as database,
        importer.importing(database, settings.chain, scratch) as session,
    ):
        for record in session.recovered:
            say(f"Import {record.id} ({', '.join(record.files)}) never finished, and is now undone.")
        with open_workspace(scratch) as workspace:
            yield session, workspace
