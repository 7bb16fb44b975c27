"""`nextbuy worker`, `doctor`, `migrate`, `expire` and `backup`."""

import logging
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from app.cli import models
from app.cli.context import connect, console, open_database, upgrade
from app.logs import configure_logging
from app.settings import Settings, load_settings
from engine.errors import NextbuyError
from engine.events import DAY, now
from store.behaviors import record_behaviors, require_behaviors
from store.database import Database
from store.heartbeat import worker_is_alive

log = logging.getLogger(__name__)

commands = typer.Typer()
commands.add_typer(models.commands, name="models")

VERDICT_STYLES = {"ok": "green", "warning": "yellow", "fault": "red"}


@commands.command()
def worker(
    check: Annotated[bool, typer.Option("--check", help="Only check that a worker is alive.")] = False,
) -> None:
    """Retrain on a schedule and on request, and remove old models and events."""
    settings = load_settings()
    if check:
        if not worker_is_alive(connect(settings)):
            raise NextbuyError("No worker has been seen for two minutes. Start `nextbuy worker`.")
        return

    from app.worker import background_jobs

    configure_logging(settings)
    database = open_database(settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), background_jobs(settings, database, trains=True):
        log.info(
            "Worker started",
            extra={"schedule": settings.train_schedule, "zone": str(settings.train_timezone)},
        )
        signal.pause()
    log.info("Worker stopped")


@commands.command()
def doctor() -> None:
    """Check the settings, the database, Redis and the model, and say what to fix."""
    from app.doctor import Verdict, examine

    output = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    faults = []
    for subject, verdict, message in examine(load_settings()):
        output.print(f"{verdict:<8}", style=VERDICT_STYLES[verdict], end="")
        output.print(f"{subject}: {message}")
        if verdict == Verdict.FAULT:
            faults.append(subject)
    if faults:
        raise NextbuyError(f"Fix the faults above: {', '.join(faults)}.")


@commands.command()
def migrate(
    change_behaviors: Annotated[
        bool,
        typer.Option("--change-behaviors", help="Adopt a new NEXTBUY_BEHAVIORS. Stop every server first."),
    ] = False,
) -> None:
    """Create or upgrade the database's schema."""
    settings = load_settings()
    database = connect(settings)
    upgrade(database)
    if change_behaviors:
        _adopt_behaviors(settings, database)
    require_behaviors(database, settings.chain)
    console.print("The database is up to date.")


@commands.command()
def expire() -> None:
    """Delete the events older than NEXTBUY_RETENTION_DAYS now. The worker does this once a day."""
    from store.retention import expire_events

    settings = load_settings()
    database = open_database(settings)
    if (days := settings.retention_days) is None:
        console.print("NEXTBUY_RETENTION_DAYS is not set, so every event is kept.")
    else:
        count = expire_events(database, settings.chain, now() - days * DAY)
        console.print(f"Deleted {count:,} events older than {days} days.")


@commands.command()
def backup(folder: Annotated[Path, typer.Argument(help="A folder that does not exist yet.")]) -> None:
    """Copy the SQLite database and its models, while servers run. The copy is a data folder."""
    from store.backup import back_up

    settings = load_settings()
    back_up(settings.registry(open_database(settings)), folder.resolve())
    console.print(f"Backed up to {folder}. To restore, stop Nextbuy and copy it in place of the data folder.")


def _adopt_behaviors(settings: Settings, database: Database) -> None:
    from store.registry import retire_live_model
    from store.trends import rebuild_checkpoint

    with database.write() as connection:
        is_new = record_behaviors(database, connection, settings.chain)
        if is_new:
            retire_live_model(connection)
    rebuild_checkpoint(database, settings.chain)
    if is_new:
        console.print(
            f"The behaviors are now {settings.behaviors}. No model is live until the next training."
        )
