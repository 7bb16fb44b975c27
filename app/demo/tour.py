"""The demo: from nothing to a trained, running shop, and what to try on it."""

import signal
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
import sqlalchemy as sa

from app.cli import import_runs
from app.cli.context import console, open_database
from app.console.session import entry_link
from app.demo.local import HOST, LocalNextbuy, free_port
from app.demo.shop import ShopSize, write_shop
from app.settings import Settings
from engine.errors import NextbuyError
from engine.events import DEFAULT_BEHAVIORS
from store.database import Database
from store.files.options import EventOptions, FileOptions
from store.schema.catalogue import items
from store.schema.log import events

SIZE = ShopSize(events=12_000, users=500, items=360)
USUAL_PORT = 8000
SHOPPER, ESPRESSO_MAKER, TENT = "u42", "i0", "i6"


def run_demo(port: int | None) -> None:
    """Serve until interrupted, from a temporary folder."""
    port = _choose_port(port)
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)  # so that the server stops and the folder goes
    with suppress(KeyboardInterrupt), TemporaryDirectory(prefix="nextbuy-demo-") as name:
        shop = LocalNextbuy(Path(name))
        _step(f"Generating a shop in {name}: {SIZE.items} made-up products and {SIZE.events:,} events")
        files = write_shop(shop.folder, SIZE)
        for kind, path in (("items", files.items), ("events", files.events)):
            _step(f"nextbuy import {kind} {path.name}")
            shop.run("import", kind, path.name)
        # The server starts meanwhile, and takes the model when it is published.
        with shop.started("serve", "--port", port) as server:
            _step("nextbuy train")
            shop.run("train")
            shop.wait_until_ready(server, port, with_model=True)
            print(_things_to_try(shop, port), flush=True)
            if server.wait() > 0:
                raise NextbuyError("The demo's server stopped. Its own message says why.")


def load_demo(settings: Settings) -> None:
    """Import the generated shop into the configured database, which must be empty."""
    if settings.chain.names != DEFAULT_BEHAVIORS:
        raise NextbuyError("The demo shop has the default behaviors. Unset NEXTBUY_BEHAVIORS to load it.")
    with closing(open_database(settings)) as database, database.read() as connection:
        if connection.scalar(
            sa.select(sa.exists(events.select()) | sa.exists(items.select().where(~items.c.deleted)))
        ):
            raise NextbuyError(
                "This database already holds events or items, and the demo shop would mix with them. "
                "Use an empty one, or run `nextbuy demo`, which has its own."
            )
    with TemporaryDirectory(prefix="nextbuy-demo-") as name:
        files = write_shop(Path(name), SIZE)
        import_runs.import_items(settings, [files.items], FileOptions())
        import_runs.import_events(settings, [files.events], FileOptions(), EventOptions())
    print(f"Loaded a generated shop. Try GET /recommend/{SHOPPER}?include=item.")
    print("A running worker trains on it shortly; without one, run `nextbuy train`.")


def _choose_port(wanted: int | None) -> int:
    try:
        return free_port(wanted or USUAL_PORT)
    except OSError as error:
        if wanted:
            raise NextbuyError(
                f"Cannot listen on port {wanted}: {error.strerror}. Give another with --port."
            ) from None
        return free_port()


def _step(title: str) -> None:
    console.print(f"\n{title}", style="bold")


def _things_to_try(shop: LocalNextbuy, port: int) -> str:
    base = f"http://{HOST}:{port}"
    curl = f"curl -H 'Authorization: Bearer {shop.key}'"
    event = orjson.dumps({"user_id": "you", "item_id": TENT, "event": "cart"}).decode()
    with closing(Database(f"sqlite:///{shop.folder / 'data' / 'nextbuy.db'}")) as database:
        playground = entry_link(base, database, shop.key)
    return f"""
The generated shop is being served. Ctrl-C stops it and removes its folder.

# What a regular shopper is likely to buy next
{curl} '{base}/recommend/{SHOPPER}?k=3&include=item'

# You are new here, and put a tent in the cart. Your list follows at once
{curl} -H 'Content-Type: application/json' -d '{event}' '{base}/events'
{curl} '{base}/recommend/you?k=3&include=item'

# What people buy with an espresso maker
{curl} '{base}/items/{ESPRESSO_MAKER}/bought-together?k=3&include=item'

Click around in the playground: {playground}
Every route: {base}/docs"""
