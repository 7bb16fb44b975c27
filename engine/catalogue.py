"""The catalogue in memory: what may be shown, what belongs together, what matches a filter."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import orjson

from engine.arrays import Mask, Slots, grown
from engine.items import Item
from engine.labels import Labels
from engine.ragged import Ragged
from engine.rules import Filter

UNLISTED, AVAILABLE, UNAVAILABLE, DELETED = range(4)
_IS_LISTED = np.isin(range(4), (AVAILABLE, UNAVAILABLE))
CARD_FIELDS = ("title", "brand", "categories", "price", "url", "image_url")
_card_of = attrgetter(*CARD_FIELDS)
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
        self.listed = 0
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

    def list_items(self, items: dict[int, Item], groups: dict[int, int]) -> None:
        """List items by slot. `groups` has the product of each that is a variant."""
        slots, described = list(items), dict(items)
        self._set_status(slots, [AVAILABLE if item.available else UNAVAILABLE for item in items.values()])
        for slot, product in groups.items():
            # A group's id stands for its variants in the models, so it borrows the first one's description.
            item_id = items[slot].item_id
            if self.status.item(product) == UNLISTED and item_id <= self._lenders.get(product, item_id):
                self._lenders[product], described[product] = item_id, items[slot]
        self.labels.assign(described)
        self.price[list(described)] = [
            np.nan if item.price is None else item.price for item in described.values()
        ]
        self.listed_at[list(described)] = [item.listed_at for item in described.values()]
        self._set_cards(slots, map(orjson.dumps, map(_card_of, items.values())))
        products = [groups.get(slot, slot) for slot in slots]
        for position in np.flatnonzero(self.product_of[slots] != products):
            self._regroup(slots[position], products[position])
        self._changed(products)

    def delete_items(self, slots: list[int], status: int = DELETED) -> None:
        self._set_status(slots, status)
        self._set_cards(slots, [b""] * len(slots))
        self._changed(self.product_of[slots].tolist())

    def unlist_items(self, slots: list[int]) -> None:
        self.list_items(dict.fromkeys(slots, Item("")), {})
        self.delete_items(slots, UNLISTED)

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
        return self.listed > 0

    @property
    def _shows_unlisted(self) -> bool:
        return self._admit_unlisted or not self.listed

    def _set_status(self, slots: list[int], status: list[int] | int) -> None:
        self.listed -= int(_IS_LISTED[self.status[slots]].sum())
        self.status[slots] = status
        self.listed += int(_IS_LISTED[self.status[slots]].sum())

    def _set_cards(self, slots: list[int], cards: Iterable[bytes]) -> None:
        # One at a time: each of orjson's results has kilobytes of room to spare.
        joined, lengths = bytearray(), []
        for card in cards:
            joined += card
            lengths.append(len(card))
        self._cards.replace(slots, np.frombuffer(joined, np.uint8), lengths)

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
        if former != slot:
            self.variants[former].discard(slot)
            if not self.variants[former]:
                del self.variants[former]
        if product != slot:
            self.variants.setdefault(product, set()).add(slot)
        self.product_of[slot] = product
        self.grouping_revision += 1

    def _changed(self, products: list[int] | None) -> None:
        self._offers.clear()
        if products is None or self.relisted is None or len(self.relisted) + len(products) > FEW_CHANGES:
            self.relisted = None
        else:
            # The first listing and the last decide whether all the unlisted items are shown.
            self.relisted = self.relisted + products if self.listed > len(products) else None
