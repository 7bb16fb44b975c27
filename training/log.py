"""A shop's history as arrays: what training and evaluation work on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.arrays import Array, Mask
from engine.events import UNDATED, Behaviors
from engine.history import AT, CODE, SLOT, Events
from engine.items import Item
from engine.shop import Shop


@dataclass(frozen=True)
class Log:
    """Standing events, by user and then in each user's own order, bounded as in serving."""

    events: Events
    users: Array
    # Each event's id in the database.
    ids: Array

    def __len__(self) -> int:
        return len(self.users)

    def take(self, kept: Mask) -> "Log":
        return Log(self.events[kept], self.users[kept], self.ids[kept])

    @property
    def slots(self) -> Array:
        return self.events[:, SLOT]

    @property
    def codes(self) -> Array:
        return self.events[:, CODE]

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

    @cached_property
    def product_of(self) -> Array:
        return self.shop().catalogue.product_of

    @cached_property
    def timed(self) -> bool:
        """Whether most purchases have a time."""
        dated = self.log.moments[self.log.codes == self.behaviors.target] != UNDATED
        return bool(2 * dated.sum() > len(dated))

    def shop(self) -> Shop:
        """A shop with these slots and no trends. All is on offer: today's stock says nothing of the past."""
        shop = Shop(self.behaviors, admit_unlisted=True)
        shop.slots(self.item_ids)
        shop.list_items(item if item.available else replace(item, available=True) for item in self.catalogue)
        return shop

    def with_log(self, log: Log) -> "Snapshot":
        return replace(self, log=log)
