"""A shop's history as arrays: what training and evaluation work on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.arrays import Array, Mask, Slots
from engine.events import UNDATED, Behaviors
from engine.history import AT, SLOT, Events
from engine.items import Item
from engine.shop import Shop


@dataclass(frozen=True)
class Log:
    """Events by user and then in each user's own order, bounded as in serving."""

    events: Events
    users: Array
    # Each event's id in the database.
    ids: Array
    # Each event's behavior in hindsight: negative if it was cancelled later, or cancels another.
    codes: Array

    def __len__(self) -> int:
        return len(self.users)

    def take(self, kept: Mask) -> "Log":
        return Log(self.events[kept], self.users[kept], self.ids[kept], self.codes[kept])

    @property
    def slots(self) -> Array:
        return self.events[:, SLOT]

    @property
    def moments(self) -> Array:
        return self.events[:, AT]

    def start_of(self, users: Array) -> Array:
        """Where each user's events begin."""
        return np.searchsorted(self.users, users)


@dataclass(frozen=True)
class Snapshot:
    """The log and the catalogue at one position. Slots index `item_ids`, and users `user_ids`."""

    behaviors: Behaviors
    log: Log
    item_ids: list[str]
    user_ids: list[str]
    user_keys: Array
    catalogue: list[Item]
    taken_at: int
    position: int
    # Whether older events were left out to keep within the memory budget.
    windowed: bool = False
    admit_unlisted: bool = False

    @cached_property
    def product_of(self) -> Array:
        slot_of = {item_id: slot for slot, item_id in enumerate(self.item_ids)}
        products = np.arange(len(slot_of), dtype=np.int32)
        for item in self.catalogue:
            if item.group_id:
                products[slot_of[item.item_id]] = slot_of[item.group_id]
        return products

    @cached_property
    def listed(self) -> Mask:
        """By slot: the products that the catalogue lists."""
        ids = {item.group_id or item.item_id for item in self.catalogue}
        return np.fromiter(map(ids.__contains__, self.item_ids), np.bool_)

    @cached_property
    def sellable(self) -> Mask:
        """By slot: the products that could be shown. Discontinued ones only teach the models."""
        return self.listed | (self.admit_unlisted or not self.catalogue)

    @cached_property
    def timed(self) -> bool:
        """Whether most purchases have a time, and the times tell the earlier purchases from the later."""
        moments = np.sort(self.log.moments[self.log.codes == self.behaviors.target])
        if not len(moments) or moments[len(moments) // 2] == UNDATED:
            return False
        return bool((moments < moments[int(0.7 * len(moments))]).mean() >= 0.2)

    def never_touched(self) -> Slots:
        """The listed products that have no events."""
        return np.setdiff1d(np.flatnonzero(self.listed), self.product_of[self.log.slots]).astype(np.int32)

    def shop(self) -> Shop:
        """A shop with these slots and no trends. All is in stock: today's stock says nothing of the past."""
        shop = Shop(self.behaviors, self.admit_unlisted)
        shop.slots(self.item_ids)
        shop.list_items(item if item.available else replace(item, available=True) for item in self.catalogue)
        return shop

    def with_log(self, log: Log) -> "Snapshot":
        return replace(self, log=log)
