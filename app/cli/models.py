"""`nextbuy models`: see the versions, and choose which one serves."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table

from app.cli.context import console, open_database
from app.settings import load_settings
from engine.errors import NextbuyError

if TYPE_CHECKING:
    from store.registry import Registry

commands = typer.Typer(help="List, promote, roll back and prune models.", no_args_is_help=True)

Limit = Annotated[int, typer.Option(min=1, max=10_000, help="How many to show.")]
VERSION_HELP = "From `nextbuy models list`."


@commands.command("list")
def list_(limit: Limit = 20) -> None:
    """Show the versions, newest first, with their accuracy and the gate's verdict."""
    records = _registry().recent(limit)
    if not records:
        console.print("There is no model yet. Run `nextbuy train`.")
        return
    table = Table(box=None)
    table.add_column("Version", no_wrap=True)
    table.add_column("State", no_wrap=True)
    for heading in ("Recall", "NDCG", "Refused because"):
        table.add_column(heading)
    for record in records:
        accuracy = record.report.get("accuracy", {}).get("auto", {})
        scores = (f"{accuracy[name]:.3f}" if name in accuracy else "" for name in ("recall", "ndcg"))
        table.add_row(
            record.version, record.state + (", pinned" if record.pinned else ""), *scores, record.refusal
        )
    Console(markup=False, emoji=False).print(table)


@commands.command()
def show(
    version: Annotated[str | None, typer.Argument(help=VERSION_HELP, show_default="the live one")] = None,
) -> None:
    """Print one model's state and training report as JSON."""
    from app.status import ModelDetails

    registry = _registry()
    record = registry.live() if version is None else registry.get(version)
    if record is None:
        raise NextbuyError("No model is live. Run `nextbuy train`, or name a version.")
    typer.echo(ModelDetails.of(record).model_dump_json(indent=2))


@commands.command()
def promote(version: Annotated[str, typer.Argument(help=VERSION_HELP)]) -> None:
    """Make a stored model live. This releases any pin."""
    console.print(f"{_registry().promote(version).version} is live.")


@commands.command()
def rollback(
    version: Annotated[str | None, typer.Argument(help=VERSION_HELP, show_default="the one before")] = None,
) -> None:
    """Go back to an earlier model, and pin it so that no training replaces it."""
    record = _registry().rollback(version)
    console.print(f"{record.version} is live, and pinned until `nextbuy models release` or a promotion.")


@commands.command()
def release() -> None:
    """End the pin that a rollback set."""
    _registry().release()
    console.print("Nothing is pinned. The next model that passes the gate goes live.")


@commands.command()
def prune(
    keep: Annotated[int | None, typer.Option(min=0, max=10_000, show_default="NEXTBUY_KEEP_MODELS")] = None,
) -> None:
    """Remove all but the newest bundles. The live model and its predecessor always stay."""
    from app.housekeeping import prune_models

    versions = prune_models(_registry(), load_settings().keep_models if keep is None else keep)
    console.print(f"Removed {', '.join(versions)}." if versions else "There was nothing to remove.")


@commands.command()
def runs(limit: Limit = 20) -> None:
    """Show the latest training runs and how they ended."""
    from app.status import TrainingRun
    from store.runs import recent_runs

    output = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for run in map(TrainingRun.of, recent_runs(open_database(load_settings()), limit)):
        took = "" if run.seconds is None else f"{run.seconds:.0f} s"
        queued = f"{run.queued_at:%Y-%m-%d %H:%M} UTC"
        output.print(f"{run.id:>4}  {queued}  {run.cause:<12}{run.status:<10}{took:>7}  {run.version or ''}")
        if run.detail:
            output.print(f"      {run.detail}", style="dim")


def _registry() -> "Registry":
    settings = load_settings()
    return settings.registry(open_database(settings))
