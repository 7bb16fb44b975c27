"""`nextbuy import`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.context import open_database
from app.settings import load_settings
from engine.errors import NextbuyError
from store.files.options import Decimal, EventOptions, FileOptions, Format

commands = typer.Typer()
importing = typer.Typer(help="Load events and items from files.", no_args_is_help=True)
commands.add_typer(importing, name="import")


def _reading(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Reading the file", show_default=False, **settings)


def _meaning(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Events and times", show_default=False, **settings)


Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="CSV, TSV, JSON Lines, Parquet or xlsx; gzipped or not."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what was understood, and import nothing.")]
SkipBadRows = Annotated[
    bool, typer.Option("--skip-bad-rows", help="Import the good rows, and write the others to a file.")
]
RejectsFile = Annotated[
    Path | None, typer.Option("--rejects", help="That file. Default: NAME.rejects.csv in this folder.")
]
Columns = Annotated[
    list[str] | None,
    _reading(
        "--column",
        metavar="FIELD=COLUMN",
        help="Take a field from this column, or from none with FIELD=-. Repeatable.",
    ),
]
Header = Annotated[
    str | None,
    _reading(
        metavar="NAME,NAME...", help="Column names for a file that has no header; - for one to leave out."
    ),
]
Encoding = Annotated[str, _reading(help="Such as cp1252 or utf-16. Default: utf-8.")]
Delimiter = Annotated[str | None, _reading(help="One character, or 'tab'. Default: from the header.")]
DecimalMark = Annotated[Decimal | None, _reading(help="The decimal mark, for numbers such as 1.234.")]
Sheet = Annotated[str | None, _reading(help="The workbook's sheet.")]
FileFormat = Annotated[Format | None, _reading("--format", help="Default: from the file's name.")]
IdsAsWritten = Annotated[
    bool, _reading("--ids-as-written", help="Accept ids that look damaged, such as 1.23457E+18.")
]


@importing.command("events")
def import_events(
    files: Files,
    dry_run: DryRun = False,
    skip_bad_rows: SkipBadRows = False,
    rejects: RejectsFile = None,
    event: Annotated[str | None, _meaning(help="The event of every row, as for an order export.")] = None,
    map_event: Annotated[
        list[str] | None, _meaning(metavar="NAME=EVENT", help="Read an event name as another. Repeatable.")
    ] = None,
    ignore_event: Annotated[
        list[str] | None, _meaning(metavar="NAME", help="Leave out events of this name. Repeatable.")
    ] = None,
    time_format: Annotated[
        str | None, _meaning(help="day-first, month-first, or a pattern such as '%d/%m/%Y %H:%M'.")
    ] = None,
    timezone: Annotated[str, _meaning(help="The zone of times that name none. Default: UTC.")] = "UTC",
    until: Annotated[
        str | None,
        _meaning(metavar="TIME", help="Leave out events from this moment on, when live tracking began."),
    ] = None,
    columns: Columns = None,
    header: Header = None,
    encoding: Encoding = "utf-8",
    delimiter: Delimiter = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
    file_format: FileFormat = None,
    ids_as_written: IdsAsWritten = False,
) -> None:
    """Load a log: user_id, item_id, event, and optionally timestamp, event_id, quantity, value, order_id."""
    from app.cli import import_runs

    reading = FileOptions(
        format=file_format,
        encoding=encoding,
        delimiter=_delimiter(delimiter),
        header=_names(header),
        sheet=sheet,
        columns=_pairs("--column", columns),
        decimal=decimal,
        ids_as_written=ids_as_written,
        rejects=_rejects_file(files, skip_bad_rows, rejects),
    )
    options = EventOptions(
        event=event,
        renamed=_pairs("--map-event", map_event),
        ignored=ignore_event or (),
        time_format=time_format,
        timezone=timezone,
        until=until,
    )
    run = import_runs.preview_events if dry_run else import_runs.import_events
    run(load_settings(), files, reading, options)


@importing.command("items")
def import_items(
    files: Files,
    full: Annotated[
        bool,
        typer.Option("--full", help="The files list all that is for sale: mark other items unavailable."),
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="With --full, accept a feed that looks cut short.")
    ] = False,
    dry_run: DryRun = False,
    skip_bad_rows: SkipBadRows = False,
    rejects: RejectsFile = None,
    columns: Columns = None,
    header: Header = None,
    encoding: Encoding = "utf-8",
    delimiter: Delimiter = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
    file_format: FileFormat = None,
    ids_as_written: IdsAsWritten = False,
) -> None:
    """Load or update the catalogue. Omitted columns keep their values; unknown ones become attributes."""
    from app.cli import import_runs

    reading = FileOptions(
        format=file_format,
        encoding=encoding,
        delimiter=_delimiter(delimiter),
        header=_names(header),
        sheet=sheet,
        columns=_pairs("--column", columns),
        decimal=decimal,
        ids_as_written=ids_as_written,
        rejects=_rejects_file(files, skip_bad_rows, rejects),
    )
    run = import_runs.preview_items if dry_run else import_runs.import_items
    run(load_settings(), files, reading, full=full, force=force)


@importing.command("list")
def list_imports() -> None:
    """Show past imports and their ids."""
    from app.cli.import_reports import show_imports
    from store.files.ledger import list_imports

    show_imports(list_imports(open_database(load_settings())))


@importing.command("undo")
def undo_import(import_id: Annotated[int, typer.Argument(metavar="ID")]) -> None:
    """Take back an import: remove the events it added, or restore the items it changed."""
    from app.cli import import_runs

    import_runs.undo_import(load_settings(), import_id)


def _pairs(option: str, texts: Sequence[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value):
            raise NextbuyError(f"{option} {text!r} needs two names. Join them with =.")
        pairs[name] = value
    return pairs


def _names(header: str | None) -> list[str]:
    return [name.strip() for name in header.split(",")] if header else []


def _delimiter(text: str | None) -> str | None:
    if text in ("tab", r"\t"):
        return "\t"
    if text is not None and (len(text) != 1 or text in '"\r\n'):
        raise NextbuyError(f"--delimiter {text!r} cannot part columns. Give one character, or 'tab'.")
    return text


def _rejects_file(files: Sequence[Path], skip_bad_rows: bool, chosen: Path | None) -> Path | None:
    path = chosen or (Path(f"{files[0].name.partition('.')[0]}.rejects.csv") if skip_bad_rows else None)
    if path and path.resolve() in [file.resolve() for file in files]:
        raise NextbuyError(f"Bad rows would be written over {path}. Give another file with --rejects.")
    return path
