"""What the import commands tell a person."""

import sys
from collections.abc import Sequence

from store.files.event_rows import list_unknown_names
from store.files.item_load import ItemCounts
from store.files.ledger import Import
from store.files.options import EventOptions, FileOptions
from store.files.report import Staged, StagedEvents, StagedItems
from store.values import format_moment


def say(line: str) -> None:
    """Print a result. A file's text cannot move the cursor or start a line of its own."""
    text = "".join(char if char.isprintable() else " " for char in line)
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def show_events(staged: StagedEvents, reading: FileOptions, options: EventOptions) -> None:
    _show_files(staged, reading, "Not used")
    if staged.unknown_names:
        say(f"Unknown event names among them: {list_unknown_names(staged)}")
    if staged.names:
        names = (f"{_read_as(name, event)} {count:,}" for (name, event), count in staged.names.most_common())
        say(f"Events: {', '.join(names)}")
    if staged.first_at and staged.last_at:
        say(f"Times: {format_moment(staged.first_at)} to {format_moment(staged.last_at)}")
    if staged.undated:
        hint = "" if staged.first_at else " If a column holds times, give --column timestamp=COLUMN."
        say(f"No time: {counted(staged.undated, 'event')}, taken as unordered history.{hint}")
    if staged.ignored:
        say(f"Left out by --ignore-event: {counted(staged.ignored, 'row')}")
    if staged.after_until:
        say(f"Left out by --until {options.until}: {counted(staged.after_until, 'row')}")


def show_items(staged: StagedItems, reading: FileOptions, counts: ItemCounts, title: str) -> None:
    _show_files(staged, reading, "Attributes")
    if staged.repeated:
        say(f"Overridden by a later row for the same item: {counted(staged.repeated, 'row')}")
    unchanged = staged.rows - counts.new - counts.changed
    absent = f"; {counts.absent:,} absent, so unavailable" if counts.absent else ""
    new = counted(counts.new, "new item")
    say(f"{title}: {new}, {counts.changed:,} changed, {unchanged:,} unchanged{absent}.")


def show_imports(records: Sequence[Import]) -> None:
    line = "{:>5}  {:<20}  {:<6}  {:<10}  {:>11}  {}".format
    say(
        line("id", "started", "kind", "status", "written", "files")
        if records
        else "Nothing has been imported yet."
    )
    for record in records:
        started = format_moment(record.started_at // 10**6 * 10**6)
        say(
            line(
                record.id, started, record.kind, record.status, f"{record.written:,}", ", ".join(record.files)
            )
        )


def _show_files(staged: Staged, reading: FileOptions, others: str) -> None:
    for file in staged.files:
        say(f"{file.path}: {counted(file.rows, 'row')}")
        say(f"  Columns: {', '.join(_read_as(column, field) for field, column in file.columns.items())}")
        if file.other_columns:
            say(f"  {others}: {', '.join(file.other_columns)}")
    if staged.bad_rows:
        say(f"Skipped {counted(staged.bad_rows, 'bad row')}: see {reading.rejects}")


def _read_as(theirs: str, ours: str) -> str:
    return ours if theirs == ours else f"{theirs} -> {ours}"
