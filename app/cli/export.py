"""`nextbuy export`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli.context import open_database
from app.settings import load_settings
from engine.errors import NextbuyError

commands = typer.Typer()
exporting = typer.Typer(help="Write events, items or every user's list to files.", no_args_is_help=True)
commands.add_typer(exporting, name="export")


@exporting.command("data")
def export_data(folder: Path) -> None:
    """Write items.jsonl.gz and events.jsonl.gz, which `nextbuy import` loads again unchanged."""
    from app.cli.import_reports import counted, say
    from app.cli.import_runs import progress_bar
    from store.files.export import event_records, item_records, write_records

    with closing(open_database(load_settings())) as database:
        for noun, records in (("item", item_records), ("event", event_records)):
            path = folder / f"{noun}s.jsonl.gz"
            with progress_bar(f"Exporting {noun}s", None) as progress:
                count = write_records(path, records(database), progress)
            say(f"Wrote {counted(count, noun)} to {path}")


@exporting.command("recommendations")
def export_recommendations(
    file: Annotated[Path, typer.Argument(help="NAME.csv or NAME.jsonl, perhaps with .gz.")],
    k: Annotated[int, typer.Option("--k", "-k", min=1, max=200, help="Items for each user.")] = 10,
    exclude: Literal["bought", "carted", "seen", "none"] = "bought",
) -> None:
    """Write every user's top K, as GET /recommend would answer now."""
    from app import campaigns
    from app.cli.import_reports import counted, say
    from app.cli.import_runs import progress_bar
    from engine.rules import Rules
    from store.files.export import write_records

    write = {".csv": campaigns.write_csv, ".jsonl": write_records}.get(
        Path(file.name.removesuffix(".gz")).suffix
    )
    if write is None:
        raise NextbuyError(f"{file.name} does not say which format to write. End it in .csv or .jsonl.")
    settings = load_settings()
    with closing(open_database(settings)) as database, progress_bar("Ranking", None) as progress:
        engine = campaigns.current_engine(settings, database)
        count = write(
            file, campaigns.user_lists(database, engine, Rules(k, exclude, include_item=True)), progress
        )
    source = f"model {engine.version}" if engine.version else "rules and trends, as no model is live"
    say(f"Wrote lists for {counted(count, 'user')} to {file}, from {source}.")
