"""`nextbuy train`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.progress import Progress, TaskID, TimeElapsedColumn

from app.cli.context import console, open_database
from app.settings import Settings, load_settings
from engine.errors import NextbuyError
from store.database import Database

if TYPE_CHECKING:
    from store.registry import ModelRecord
    from training.pipeline import Job

commands = typer.Typer()
Seed = Annotated[
    int, typer.Option(min=0, max=2**32, help="The same seed on the same data gives the same model.")
]


@commands.command()
def train(seed: Seed = 0, run_id: Annotated[int | None, typer.Option(hidden=True)] = None) -> None:
    """Train on the stored events, and make the model live if it passes the gate."""
    from training.encoders import assist
    from training.ranks import process_group

    with process_group() as leads:
        if leads:
            settings = load_settings()
            run_training(settings, open_database(settings), seed, run_id)
        else:
            assist()


def run_training(settings: Settings, database: Database, seed: int = 0, run_id: int | None = None) -> None:
    """Train under the one-training lock, record the run and say how it went."""
    from store.runs import RunStatus, training_run
    from training import pipeline

    waiting = "Another training is running. This one starts when it ends."
    with training_run(database, run_id, on_wait=lambda: console.print(waiting)) as run:
        with training_job(settings, database, seed) as job:
            record = pipeline.train(job, settings.registry(database))
        verdict = record.report["gate"]
        status = RunStatus.PUBLISHED if verdict["passed"] else RunStatus.REFUSED
        run.finish(status, record.version, verdict["reason"])
    _describe(record)


@contextmanager
def training_job(settings: Settings, database: Database, seed: int) -> Iterator["Job"]:
    """A Job that shows its progress."""
    from training.pipeline import Job
    from training.recipe import Recipe
    from training.sufficiency import shortfall

    if message := shortfall(database, settings.chain):
        raise NextbuyError(message)
    tasks: dict[str, TaskID] = {}
    with Progress(*Progress.get_default_columns()[:3], TimeElapsedColumn(), console=console) as progress:

        def watch(name: str, done: int, total: int) -> None:
            if name not in tasks:
                tasks[name] = progress.add_task(name)
            progress.update(tasks[name], completed=done, total=total)

        yield Job(
            database,
            settings.chain,
            text_encoder=settings.text_encoder,
            memory_gb=settings.train_memory_gb,
            admit_unlisted=settings.admit_unlisted,
            recipe=Recipe(seed=seed),
            watcher=watch,
        )


def _describe(record: "ModelRecord") -> None:
    from store.registry import ModelState
    from store.values import format_moment

    report: dict[str, Any] = record.report
    window = report["window"]
    span = (
        f", {format_moment(window['first_at'])} to {format_moment(window['last_at'])}"
        if window["last_at"]
        else ""
    )
    console.print(
        f"Trained in {report['seconds']:.0f} s on {window['events']:,} events "
        f"of {window['users']:,} users and {window['items']:,} items{span}."
    )
    for note in report["notes"]:
        console.print(note, style="yellow")
    if report["queries"]:
        recalls = ", ".join(f"{name} {row['recall']:.3f}" for name, row in report["accuracy"].items())
        console.print(f"Recall@{report['k']} on {report['queries']:,} held-out purchases: {recalls}.")
    if not report["gate"]["passed"]:
        console.print(
            f"The gate refused the model {record.version}. {report['gate']['reason']}", style="yellow"
        )
    elif record.state == ModelState.LIVE:
        console.print(f"The model {record.version} is live.", style="green")
    else:
        console.print(f"The model {record.version} passed, but another is pinned: `nextbuy models release`.")
