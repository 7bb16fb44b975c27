"""Every user's best items at once, for e-mail campaigns. The lists are those that the API would serve."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import sqlalchemy as sa

from app.settings import Settings
from engine.recommender import Engine
from engine.rules import Rules
from engine.shop import Shop
from store.catalogue import changed_items
from store.database import Database
from store.files.export import Record, private_file
from store.files.report import Progress
from store.files.spreadsheets import inert
from store.reading import Reader
from store.schema.log import events
from store.trends import read_checkpoint

USERS_AT_ONCE = 200
ITEM_COLUMNS = ("title", "price", "url", "image_url")


def current_engine(settings: Settings, database: Database) -> Engine:
    """The live model, on the catalogue and trends as they are now."""
    shop, reader = Shop(settings.chain, settings.admit_unlisted), Reader(database)
    for changed in changed_items(database, brief=True):
        changed.apply_to(shop)
    checkpoint = read_checkpoint(database)
    shop.load_trends(checkpoint.unpacked(shop.behaviors))
    position, end = checkpoint.position, reader.tail(checkpoint.position).head
    while position < end:
        tail = reader.tail(position, end)
        shop.observe([event for _, event in tail.events])
        position = tail.position
    registry = settings.registry(database)
    live = registry.live()
    return Engine(shop, registry.load(live.version) if live else None)


def user_lists(database: Database, engine: Engine, rules: Rules) -> Iterator[Record]:
    """A list for each user who has events, in the order of their ids."""
    reader, after = Reader(database), ""
    users = sa.select(events.c.user_id).distinct().order_by(events.c.user_id).limit(USERS_AT_ONCE)
    while True:
        with database.read() as connection:
            user_ids = list(connection.scalars(users.where(events.c.user_id > after)))
        if not user_ids:
            return
        for user_id, history in zip(user_ids, reader.histories(user_ids), strict=True):
            shelf = engine.recommend(engine.shop.shopper(user_id, history.rows, history.cleared_at), rules)
            yield {"user_id": user_id, "model_version": engine.version, "items": shelf.items}
        after = user_ids[-1]


def write_csv(path: Path, lists: Iterable[Record], progress: Progress) -> int:
    """Write a row for each user and item, and count the users."""
    users = 0
    with private_file(path) as file, io.TextIOWrapper(file, encoding="utf-8", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(("user_id", "rank", "item_id", "score", "reason", *ITEM_COLUMNS))
        for record in lists:
            for rank, entry in enumerate(record["items"], 1):
                details = map((entry.get("item") or {}).get, ITEM_COLUMNS)
                writer.writerow(
                    inert(
                        (record["user_id"], rank, entry["item_id"], entry["score"], entry["reason"], *details)
                    )
                )
            users += 1
            progress(1)
    return users
