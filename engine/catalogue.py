"""The catalogue in memory: what may be shown, what belongs together, what matches a filter."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import orjson

from engine.arrays import Mask, Slots, grown
from engine.items import Item
from engine.labels import Labels
from engine.rules import Filter

UNLISTED, AVAILABLE, UNAVAILABLE, DELETED = range(4)
CARD_FIELDS = ("title", "brand", "categories", "price", "url", "image_url")
REMEMBERED_FILTER_BYTES = 16 << 20


class Offer(NamedTuple):
    """By slot: the items that may be shown, and the products that have such an item."""

    items: Mask
    products: Mask
    # The same products as a list; only for a filter.
    listing: Slots | None = None


class Catalogue:
    """Arrays by slot. A product is a group of variants, or an item that has no group."""

    def __init__(self, admit_unlisted: bool) -> None:
        self._admit_unlisted = admit_unlisted
        self._cards: dict[int, bytes] = {}
        self._lenders: dict[int, str] = {}
        self._offers: dict[Filter | None, Offer] = {}
        self.labels = Labels()
        self.status = np.zeros(0, np.int8)
        self.sighted: Mask = np.zeros(0, np.bool_)
        self.price = np.zeros(0, np.float64)
        self.listed_at = np.zeros(0, np.int64)
        self.product_of: Slots = np.zeros(0, np.int32)
        self.variants: dict[int, set[int]] = {}
        self.revision = 0
        self.grouping_revision = 0

    def grow(self, capacity: int) -> None:
        self.labels.grow(capacity)
        self.status = grown(self.status, capacity)
        self.sighted = grown(self.sighted, capacity)
        self.price = grown(self.price, capacity, np.nan)
        self.listed_at = grown(self.listed_at, capacity)
        self.product_of = np.append(
            self.product_of, np.arange(len(self.product_of), capacity, dtype=np.int32)
        )
        self._offers.clear()

    def list_item(self, slot: int, product: int, item: Item) -> None:
        self.status[slot] = AVAILABLE if item.available else UNAVAILABLE
        # A group's id stands for its variants in the models, so it borrows the first one's description.
        lends = self.status[product] == UNLISTED and item.item_id <= self._lenders.get(product, item.item_id)
        if lends:
            self._lenders[product] = item.item_id
        for described in (slot, product) if lends else (slot,):
            self.labels.assign(described, item)
            self.price[described] = np.nan if item.price is None else item.price
            self.listed_at[described] = item.listed_at
        # orjson's own buffer is far larger than its text.
        self._cards[slot] = memoryview(orjson.dumps([getattr(item, name) for name in CARD_FIELDS])).tobytes()
        self._regroup(slot, product)
        self._changed()

    def delete_item(self, slot: int) -> None:
        self.status[slot] = DELETED
        self._cards.pop(slot, None)
        self._changed()

    def unlist_item(self, slot: int) -> None:
        self.list_item(slot, slot, Item(""))
        self.delete_item(slot)
        self.status[slot] = UNLISTED

    def sight(self, slots: Slots) -> None:
        """Note items that a trusted event named."""
        if not self.sighted[slots].all():
            self.sighted[slots] = True
            if self._shows_unlisted:
                self._offers.clear()

    def replace_sightings(self, slots: Slots) -> None:
        self.sighted[:] = False
        self.sighted[slots] = True
        self._changed()

    def card(self, slot: int) -> dict[str, Any] | None:
        """What a shelf shows of a listed item."""
        card = self._cards.get(slot)
        return dict(zip(CARD_FIELDS, orjson.loads(card), strict=True)) if card else None

    def knows(self, slot: int) -> bool:
        """Whether the catalogue decides this id's fate, for or against."""
        return bool(self.status[slot] != UNLISTED or slot in self.variants or self.offer().items[slot])

    def offer(self, wanted: Filter | None = None) -> Offer:
        """What may be shown under a filter."""
        offer = self._offers.get(wanted)
        if offer is None:
            items = self._matching(wanted) if wanted else self._eligible()
            products = items
            if self.variants:
                products = np.zeros_like(items)
                products[self.product_of[items]] = True
            if len(self._offers) * len(items) * 2 > REMEMBERED_FILTER_BYTES:
                self._offers.clear()
            listing = np.flatnonzero(products).astype(np.int32) if wanted else None
            offer = self._offers[wanted] = Offer(items, products, listing)
        return offer

    @property
    def has_items(self) -> bool:
        return bool(self._cards)

    @property
    def _shows_unlisted(self) -> bool:
        return self._admit_unlisted or not self._cards

    def _eligible(self) -> Mask:
        eligible: Mask = self.status == AVAILABLE
        if self._shows_unlisted:
            unlisted = self.sighted & (self.status == UNLISTED)
            unlisted[list(self.variants)] = False
            eligible |= unlisted
        return eligible

    def _matching(self, wanted: Filter) -> Mask:
        slots = np.flatnonzero(self.offer().items).astype(np.int32)
        for _, alternatives in groupby(sorted(wanted.labels), key=lambda label: label[0]):
            slots = slots[self.labels.matching(alternatives, slots)]
        if wanted.min_price is not None:
            slots = slots[self.price[slots] >= wanted.min_price]
        if wanted.max_price is not None:
            slots = slots[self.price[slots] <= wanted.max_price]
        items = np.zeros(len(self.status), np.bool_)
        items[slots] = True
        return items

    def _regroup(self, slot: int, product: int) -> None:
        former = int(self.product_of[slot])
        if former == product:
            return
        if former != slot:
            self.variants[former].discard(slot)
            if not self.variants[former]:
                del self.variants[former]
        if product != slot:
            self.variants.setdefault(product, set()).add(slot)
        self.product_of[slot] = product
        self.grouping_revision += 1

    def _changed(self) -> None:
        self.revision += 1
        self._offers.clear()
