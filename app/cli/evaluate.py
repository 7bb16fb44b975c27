"""`nextbuy evaluate`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import orjson
import typer
from rich import box
from rich.console import Console
from rich.table import Table

from app.cli.context import console, open_database
from app.cli.train import Seed, training_job
from app.settings import load_settings

commands = typer.Typer()

DEFAULT_KS = (5, 10, 20)
TITLES = {
    "overall": "All purchases",
    "unseen": "Items that the user had not seen",
    "new_users": "Users that the model never saw",
    "cold_items": "Items that the model never saw",
}


@commands.command()
def evaluate(
    k: Annotated[
        list[int] | None, typer.Option("--k", "-k", min=1, max=200, help="List lengths; default 5, 10, 20.")
    ] = None,
    queries: Annotated[int, typer.Option(min=1, help="Ask about at most this many visits.")] = 3000,
    seed: Seed = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Train on the earlier events and measure on the later ones. The live model is not touched."""
    from training import evaluate as evaluation

    settings = load_settings()
    database = open_database(settings)
    # Not the registry's scratch folder, which belongs to the holder of the training lock.
    with training_job(settings, database, seed) as job, TemporaryDirectory(prefix="nextbuy-") as scratch:
        report = evaluation.evaluate(job, Path(scratch, "bundle"), k or DEFAULT_KS, queries)
    for note in report["notes"]:
        console.print(note, style="yellow")
    if as_json:
        typer.echo(orjson.dumps(report, option=orjson.OPT_INDENT_2))
    else:
        _print_tables(report)


def _print_tables(report: dict[str, Any]) -> None:
    output = Console(highlight=False)
    output.width = max(output.width, 110)
    output.print(
        f"Split {report['split']}, trained on {report['training_events']:,} events. ± is a 95% interval.\n"
    )
    for segment, count in report["queries"].items():
        if not count:
            continue
        coverage = ["coverage"] * (segment == "overall")
        metrics = list(report["models"]["auto"][segment])
        title = f"{TITLES[segment]}: {count:,} queries"
        table = Table(
            "", *metrics, *coverage, title=title, title_justify="left", box=box.SIMPLE_HEAD, padding=0
        )
        for name, model in report["models"].items():
            cells = [
                f"{cell['mean']:.3f} ±{cell['high'] - cell['mean']:.3f}" for cell in model[segment].values()
            ]
            table.add_row(name, *cells, *(f"{model[column]:.1%}" for column in coverage))
        output.print(table)
