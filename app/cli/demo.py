"""`nextbuy demo`."""

from typing import Annotated

import typer

from app.settings import load_settings

commands = typer.Typer()


@commands.command()
def demo(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8000, or a free one.")] = None,
    load: Annotated[
        bool,
        typer.Option("--load", help="Only import the shop, into the configured database if it is empty."),
    ] = False,
) -> None:
    """Generate a small shop in a folder of its own, train on it and serve it."""
    from app.demo import tour

    if load:
        tour.load_demo(load_settings())
    else:
        tour.run_demo(port)
