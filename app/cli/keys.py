"""`nextbuy keys`: create, list and revoke API keys."""

from datetime import UTC, datetime
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from app.cli.context import console, open_database
from app.settings import load_settings
from engine.events import SECOND
from store.keys import Scope, create_key, list_keys, revoke_key

keys = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(keys, name="keys")


@keys.command()
def create(
    name: Annotated[str, typer.Argument(help="What the key is for, such as `storefront`.")] = "",
    scope: Annotated[
        list[Scope] | None, typer.Option(help="Repeat it for several.", show_default="read and write")
    ] = None,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    scopes = scope or [Scope.READ, Scope.WRITE]
    key_id, key = create_key(open_database(load_settings()), name, scopes)
    console.print(f"Created key {key_id} ({', '.join(scopes)}). Save it now: only its hash is kept.")
    typer.echo(key)


@keys.command("list")
def list_() -> None:
    """Show each key's id, name and scopes."""
    settings = load_settings()
    table = Table("Id", "Name", "Scopes", "Created", "Revoked", box=None)
    for key in list_keys(open_database(settings)):
        table.add_row(key.key_id, key.name, ", ".join(key.scopes), _day(key.created_at), _day(key.revoked_at))
    Console(markup=False, emoji=False).print(table)
    if settings.api_key is not None:
        console.print("NEXTBUY_API_KEY is also an admin key, for as long as it is set.")


@keys.command()
def revoke(key_id: Annotated[str, typer.Argument(help="From `nextbuy keys list`.")]) -> None:
    """End a key, and the browser tokens it minted, on every running server."""
    revoke_key(open_database(load_settings()), key_id)
    console.print(f"Revoked key {key_id}.")


def _day(moment: int | None) -> str:
    return "" if moment is None else datetime.fromtimestamp(moment // SECOND, UTC).date().isoformat()
