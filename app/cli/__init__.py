"""The `nextbuy` command. A command imports what it needs when it runs, so that each starts quickly."""

import os
import sys

import sqlalchemy as sa
import typer

from app.cli import demo, evaluate, export, imports, keys, operations, serve, train
from app.cli.context import console
from engine.errors import NextbuyError

cli = typer.Typer(
    help="Nextbuy: a self-hosted recommendation server for shops.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (demo, imports, export, evaluate, train, serve, keys, operations):
    cli.add_typer(module.commands)


def main() -> None:
    """Run a command. A failure is a message and a non-zero exit, never a traceback."""
    os.umask(0o077)  # what commands write holds shoppers' histories and the signing secret
    try:
        cli()
    except NextbuyError as error:
        fail(str(error))
    except sa.exc.DBAPIError as error:
        fail(f"The database failed: {error.orig}\nCheck NEXTBUY_DATABASE_URL, or run `nextbuy doctor`.")
    except OSError as error:
        fail(f"{error}\nCheck that the path exists, that you may use it and that its disk has room.")


def fail(message: str) -> None:
    console.print(f"Error: {message}", style="red")
    sys.exit(1)
