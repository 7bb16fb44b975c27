"""One shopper's state."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from engine.history import (
    NO_EVENTS,
    VERBATIM_EVENTS,
    Events,
    Summary,
    cancel,
    narrowed,
    settle,
    summarize,
    widened,
)

if TYPE_CHECKING:
    from engine.shop import Shop

# item id, event name, moment
Row = tuple[str, str, int]

OBJECT_BYTES = 450
PENDING_EVENT_BYTES = 130


class Shopper:
    """A history, and what a model last derived from it. Adding events is cheap; the next read sorts them."""

    __slots__ = ("_narrow", "_pending", "_shop", "cleared_at", "shortlist", "stamp", "user_id")

    def __init__(
        self, shop: "Shop", user_id: str | None, events: Events = NO_EVENTS, cleared_at: int = 0
    ) -> None:
        self._shop = shop
        self._narrow = narrowed(events)
        self._pending: list[tuple[int, int, int]] = []
        self.user_id = user_id
        self.cleared_at = cleared_at
        # A packed Shortlist, and the `Trained.stamp` that it was made under.
        self.shortlist, self.stamp = b"", 0

    def add(self, rows: Sequence[Row]) -> None:
        """Take events, in any order."""
        codes, meet = self._shop.behaviors.codes, self._shop.meet
        self._pending += [
            (slot, codes[event], at)
            for item_id, event, at in rows
            if event in codes and (slot := meet(item_id)) is not None
        ]
        self.shortlist, self.stamp = b"", 0
        if len(self._pending) > VERBATIM_EVENTS:
            self.events()

    def events(self) -> Events:
        """The bounded history, oldest first."""
        events = widened(self._narrow)
        if self._pending:
            merged = np.concatenate((events, np.array(self._pending, np.int64)))
            events, self._pending = settle(merged, self._shop.vocabulary.keys), []
            self._narrow = narrowed(events)
        return events

    def summary(self) -> Summary:
        shop, events = self._shop, self.events()
        shop.make_room()
        cancel(events, shop.behaviors.cart, shop.behaviors.target, shop.marks)
        return summarize(events, shop.catalogue.product_of, shop.behaviors, shop.marks)

    def rows(self) -> list[Row]:
        """The bounded history by name, oldest first."""
        ids, names = self._shop.vocabulary.ids, self._shop.behaviors.name_of
        return [(ids[slot], names[code], at) for slot, code, at in self.events().tolist()]

    @property
    def nbytes(self) -> int:
        """About how much memory this holds."""
        return (
            OBJECT_BYTES
            + self._narrow.nbytes
            + PENDING_EVENT_BYTES * len(self._pending)
            + len(self.shortlist)
        )
