"""The catalogue. Every write takes a position in the log, which is how workers find the changed rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson
import sqlalchemy as sa

from engine.events import now
from engine.items import Item
from store.database import Database
from store.journal import Change, announce
from store.schema.catalogue import items

if TYPE_CHECKING:
    from engine.shop import Shop

TEXT_LIMITS = {"title": 1_000, "description": 20_000, "brand": 255, "url": 2_048, "image_url": 2_048}
MAX_CATEGORIES = 50
MAX_ATTRIBUTES = 100
MAX_LABEL_CHARS = 255  # a category, or an attribute's name
MAX_ATTRIBUTE_CHARS = 2_000
MAX_PRICE = 1e15

SLICE_ROWS = 2_000

_FIELDS = [field.name for field in fields(Item)]
_CATEGORIES, _ATTRIBUTES = _FIELDS.index("categories"), _FIELDS.index("attributes")
# JSON comes back as text, since orjson decodes it several times faster.
_COLUMNS = [
    sa.cast(column, sa.Text) if isinstance(column.type, sa.JSON) else column
    for column in (items.c[name] for name in _FIELDS)
]
_LISTED = sa.select(*_COLUMNS).where(~items.c.deleted)


class ItemChanges(NamedTuple):
    listed: list[Item]
    deleted_ids: list[str]
    unlisted_ids: list[str]  # their import was undone. Such a row is `deleted`, but still `available`

    def apply_to(self, shop: "Shop") -> None:
        shop.list_items(self.listed)
        shop.delete_items(self.deleted_ids)
        shop.unlist_items(self.unlisted_ids)


class UnknownItemError(LookupError):
    """The catalogue has no such item."""


class TooManyAttributesError(ValueError):
    """A patch would leave an item with more than MAX_ATTRIBUTES."""


def upsert_items(database: Database, listed: Iterable[Item]) -> None:
    """List the items, replacing any that have the same ids."""
    with database.write() as connection:
        save_items(database, connection, listed, announce(connection, Change.ITEMS))


def patch_items(database: Database, patches: Sequence[Mapping[str, Any]]) -> list[Item]:
    """Change the named fields of listed items, all or none. An attribute set to None is removed."""
    with database.write() as connection:
        revision = announce(connection, Change.ITEMS)  # first, so no other writer comes between read and save
        patched = find_items(connection, [patch["item_id"] for patch in patches])
        for patch in patches:
            if (item := patched.get(patch["item_id"])) is None:
                raise UnknownItemError(patch["item_id"])
            merged = item.attributes | patch.get("attributes", {})
            attributes = {name: value for name, value in merged.items() if value is not None}
            if len(attributes) > MAX_ATTRIBUTES:
                raise TooManyAttributesError(item.item_id)
            patched[item.item_id] = replace(item, **{**patch, "attributes": attributes})
        save_items(database, connection, patched.values(), revision)
    return list(patched.values())


def delete_item(database: Database, item_id: str) -> None:
    """Leave a tombstone, also for an item that is known from events alone."""
    with database.write() as connection:
        revision = announce(connection, Change.ITEMS)
        save_items(database, connection, [Item(item_id, available=False)], revision, deleted=True)


def get_items(database: Database, item_ids: Sequence[str]) -> dict[str, Item]:
    """Those of the ids that are listed."""
    with database.read() as connection:
        return find_items(connection, item_ids)


def list_items(database: Database, *, after: str = "", limit: int, search: str = "") -> list[Item]:
    """A page in id order. `search` keeps items with that id, or with each word in their title or brand."""
    page = _LISTED.where(items.c.item_id > after).order_by(items.c.item_id).limit(limit)
    if words := search.split():
        matches = [
            items.c.title.icontains(word, autoescape=True) | items.c.brand.icontains(word, autoescape=True)
            for word in words
        ]
        page = page.where((items.c.item_id == search) | sa.and_(*matches))
    with database.read() as connection:
        return [_item(row) for row in connection.execute(page).all()]


def all_items(database: Database) -> Iterator[Item]:
    """Every listed item, available or not, in id order."""
    after = ""
    while page := list_items(database, after=after, limit=SLICE_ROWS):
        yield from page
        after = page[-1].item_id


def changed_items(
    database: Database, after_revision: int = -1, up_to_revision: int | None = None, *, brief: bool = False
) -> Iterator[ItemChanges]:
    """Slices of the items that changed after a revision, oldest change first.

    `brief` leaves out their descriptions, which are long, and which serving does not read.
    """
    order = (items.c.revision, items.c.item_id)
    columns = [sa.null() if brief and column is items.c.description else column for column in _COLUMNS]
    changed = sa.select(*columns, items.c.deleted, items.c.revision).order_by(*order).limit(SLICE_ROWS)
    if up_to_revision is not None:
        changed = changed.where(items.c.revision <= up_to_revision)
    unread = items.c.revision > after_revision
    while True:
        with database.read() as connection:
            rows = connection.execute(changed.where(unread)).all()
        if rows:
            gone = [row for row in rows if row[-2]]
            yield ItemChanges(
                [_item(row) for row in rows if not row[-2]],
                [row.item_id for row in gone if not row.available],
                [row.item_id for row in gone if row.available],
            )
        if len(rows) < SLICE_ROWS:
            return
        unread = sa.tuple_(*order) > (rows[-1].revision, rows[-1].item_id)


def find_items(connection: sa.Connection, item_ids: Sequence[str]) -> dict[str, Item]:
    """Those of the ids that are listed, as the caller's transaction sees them."""
    rows = connection.execute(_LISTED.where(items.c.item_id.in_(item_ids))).all()
    return {row[0]: _item(row) for row in rows}


def save_items(
    database: Database, connection: sa.Connection, saved: Iterable[Item], revision: int, deleted: bool = False
) -> None:
    """Write rows in a transaction that has announced `revision`. An existing row keeps its `listed_at`."""
    moment = now()
    rows = {
        item.item_id: {name: getattr(item, name) for name in _FIELDS}
        | {"listed_at": item.listed_at or moment, "revision": revision, "deleted": deleted}
        for item in saved
    }
    insert = database.insert(items)
    changes = {new.name: new for new in insert.excluded if new.name not in ("item_id", "listed_at")}
    if rows:
        upsert = insert.on_conflict_do_update(index_elements=["item_id"], set_=changes)
        connection.execute(upsert, list(rows.values()))


def _item(row: Sequence[Any]) -> Item:
    values = list(row[: len(_FIELDS)])
    values[_CATEGORIES] = tuple(orjson.loads(values[_CATEGORIES]))
    values[_ATTRIBUTES] = orjson.loads(values[_ATTRIBUTES])
    return Item(*values)
