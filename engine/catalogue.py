"""The catalogue in memory: what may be shown, what belongs together, what matches a filter."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import orjson

from engine.arrays import Mask, Slots, grown
from engine.items import Item
from engine.labels import Labels
from engine.ragged import Ragged
from engine.rules import Filter

UNLISTED, AVAILABLE, UNAVAILABLE, DELETED = range(4)
CARD_FIELDS = ("title", "brand", "categories", "price", "url", "image_url")
# What the remembered filters may weigh, for each slot. One weighs 1 to 6 bytes.
FILTER_BYTES = 64
# After more changes than this, what was worked out from the catalogue is better worked out anew.
FEW_CHANGES = 100


class Offer(NamedTuple):
    """By slot: the items that may be shown, and the products that have such an item."""

    items: Mask
    products: Mask
    # The same products as a list; only for a filter.
    listing: Slots | None = None

    @property
    def nbytes(self) -> int:
        masks = 1 if self.products is self.items else 2
        return masks * len(self.items) + (0 if self.listing is None else self.listing.nbytes)


class Catalogue:
    """Arrays by slot. A product is a group of variants, or an item that has no group."""

    def __init__(self, admit_unlisted: bool) -> None:
        self._admit_unlisted = admit_unlisted
        self._cards = Ragged(np.uint8)
        self._listed = 0
        self._lenders: dict[int, str] = {}
        self._offers: dict[Filter | None, Offer] = {}
        self.labels = Labels()
        self.status = np.zeros(0, np.int8)
        self.sighted: Mask = np.zeros(0, np.bool_)
        self.price = np.zeros(0, np.float64)
        self.listed_at = np.zeros(0, np.int64)
        self.product_of: Slots = np.zeros(0, np.int32)
        self.variants: dict[int, set[int]] = {}
        # The products that changed since this was last emptied; None if there were many.
        self.relisted: list[int] | None = None
        self.grouping_revision = 0

    def grow(self, capacity: int) -> None:
        self.labels.grow(capacity)
        self._cards.grow(capacity)
        self.status = grown(self.status, capacity)
        self.sighted = grown(self.sighted, capacity)
        self.price = grown(self.price, capacity, np.nan)
        self.listed_at = grown(self.listed_at, capacity)
        self.product_of = np.append(
            self.product_of, np.arange(len(self.product_of), capacity, dtype=np.int32)
        )
        self._offers.clear()

    def list_item(self, slot: int, product: int, item: Item) -> None:
        self._listed += not self._is_listed(slot)
        self.status[slot] = AVAILABLE if item.available else UNAVAILABLE
        # A group's id stands for its variants in the models, so it borrows the first one's description.
        lends = self.status.item(product) == UNLISTED and item.item_id <= self._lenders.get(
            product, item.item_id
        )
        if lends:
            self._lenders[product] = item.item_id
        for described in (slot, product) if lends else (slot,):
            self.labels.assign(described, item)
            self.price[described] = np.nan if item.price is None else item.price
            self.listed_at[described] = item.listed_at
        card = orjson.dumps([getattr(item, name) for name in CARD_FIELDS])
        self._cards[slot] = np.frombuffer(card, np.uint8)
        self._regroup(slot, product)
        self._changed(product)

    def delete_item(self, slot: int) -> None:
        self._listed -= self._is_listed(slot)
        self.status[slot] = DELETED
        self._cards[slot] = []
        self._changed(int(self.product_of[slot]))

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
        self._changed(None)

    def card(self, slot: int) -> dict[str, Any] | None:
        """What a shelf shows of a listed item."""
        card = self._cards[slot].tobytes()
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
            if sum(known.nbytes for known in self._offers.values()) > FILTER_BYTES * len(items):
                self._offers.clear()
            listing = np.flatnonzero(products).astype(np.int32) if wanted else None
            offer = self._offers[wanted] = Offer(items, products, listing)
        return offer

    @property
    def has_items(self) -> bool:
        return self._listed > 0

    @property
    def _shows_unlisted(self) -> bool:
        return self._admit_unlisted or not self._listed

    def _is_listed(self, slot: int) -> bool:
        return self.status.item(slot) in (AVAILABLE, UNAVAILABLE)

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
        former = self.product_of.item(slot)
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

    def _changed(self, product: int | None) -> None:
        self._offers.clear()
        # The first listing and the last decide whether all the unlisted items are shown.
        if product is None or self.relisted is None or len(self.relisted) == FEW_CHANGES or self._listed <= 1:
            self.relisted = None
        else:
            self.relisted.append(product)
