"""Changes to catalogue entries: working them out from a file's rows, and making them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any, NamedTuple

import sqlalchemy as sa

from engine.errors import NextbuyError
from engine.items import Item
from store.catalogue import MAX_ATTRIBUTES, find_items, save_items
from store.database import Database
from store.schema.catalogue import items

CHUNK_ITEMS = 1_000

# The fields that a row gives, by their names in `Item`. None clears one, and "deleted" asks for a tombstone.
Patch = dict[str, Any]


class Gone(StrEnum):
    DELETED = "deleted"
    UNLISTED = "unlisted"


Entry = Item | Gone


class Edit(NamedTuple):
    item_id: str
    before: Entry
    after: Entry


def find_entries(connection: sa.Connection, item_ids: Collection[str]) -> dict[str, Entry]:
    """What the catalogue has for each id."""
    listed = find_items(connection, [*item_ids])
    others = [item_id for item_id in item_ids if item_id not in listed]
    tombstones = sa.select(items.c.item_id).where(items.c.item_id.in_(others), ~items.c.available)
    deleted = dict.fromkeys(connection.scalars(tombstones), Gone.DELETED)
    return {**dict.fromkeys(others, Gone.UNLISTED), **deleted, **listed}


def find_edits(
    connection: sa.Connection, patches: Mapping[str, Sequence[Patch]], *, full: bool
) -> list[Edit]:
    """The changes that each item's rows make. Rows that change nothing make none."""
    edits = []
    for item_id, before in find_entries(connection, patches).items():
        after = before
        for patch in patches[item_id]:
            if after is Gone.DELETED and not (full or "available" in patch):
                continue  # a new price does not say that the item is for sale again
            base = after if isinstance(after, Item) else Item(item_id)
            after = Gone.DELETED if "deleted" in patch else _patched(base, patch)
        if after != before:
            edits.append(Edit(item_id, before, after))
    return edits


def apply_edits(database: Database, connection: sa.Connection, edits: Sequence[Edit], revision: int) -> None:
    listed = [after for _, _, after in edits if isinstance(after, Item)]
    gone = [
        Item(item_id, available=after is Gone.UNLISTED)
        for item_id, _, after in edits
        if isinstance(after, Gone)
    ]
    save_items(database, connection, listed, revision)
    save_items(database, connection, gone, revision, deleted=True)


def _patched(item: Item, patch: Patch) -> Item:
    merged = item.attributes | patch.get("attributes", {})
    attributes = {name: value for name, value in merged.items() if value is not None}
    if len(attributes) > MAX_ATTRIBUTES:
        raise NextbuyError(
            f"Item {item.item_id!r} would have over {MAX_ATTRIBUTES} attributes. Drop some columns."
        )
    kept: Patch = {"attributes": attributes, "listed_at": item.listed_at or patch.get("listed_at", 0)}
    return replace(item, **patch | kept)
