"""One shopper's state."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from engine.history import NO_EVENTS, VERBATIM_EVENTS, Events, Summary, settle, standing, summarize

if TYPE_CHECKING:
    from engine.shop import Shop
    from engine.shortlist import Shortlist

# item id, event name, moment
Row = tuple[str, str, int]

OBJECT_BYTES = 400
PENDING_EVENT_BYTES = 130


class Shopper:
    """A history, and what a model last derived from it. Adding events is cheap; the next read sorts them."""

    __slots__ = ("_events", "_pending", "_shop", "_standing", "cleared_at", "shortlist", "user_id")

    def __init__(
        self, shop: "Shop", user_id: str | None, events: Events = NO_EVENTS, cleared_at: int = 0
    ) -> None:
        self._shop = shop
        self._events = events
        self._standing: Events | None = None
        self._pending: list[tuple[int, int, int]] = []
        self.user_id = user_id
        self.cleared_at = cleared_at
        self.shortlist: Shortlist | None = None

    def add(self, rows: Sequence[Row]) -> None:
        """Take events, in any order."""
        codes, meet = self._shop.behaviors.codes, self._shop.meet
        self._pending += [
            (slot, codes[event], at)
            for item_id, event, at in rows
            if event in codes and (slot := meet(item_id)) is not None
        ]
        self._standing = self.shortlist = None
        if len(self._pending) > VERBATIM_EVENTS:
            self.events()

    def events(self) -> Events:
        """The bounded history, oldest first."""
        if self._pending:
            merged = np.concatenate((self._events, np.array(self._pending, np.int64)))
            self._events, self._pending = settle(merged, self._shop.vocabulary.keys), []
        return self._events

    def standing(self) -> Events:
        """The history, with cancelled events marked."""
        if self._standing is None:
            self._standing = standing(self.events(), self._shop.behaviors)
        return self._standing

    def summary(self) -> Summary:
        shop = self._shop
        shop.make_room()
        return summarize(self.standing(), shop.catalogue.product_of, shop.behaviors, shop.marks)

    def rows(self) -> list[Row]:
        """The bounded history by name, oldest first."""
        ids, names = self._shop.vocabulary.ids, self._shop.behaviors.name_of
        return [(ids[slot], names[code], at) for slot, code, at in self.events().tolist()]

    @property
    def nbytes(self) -> int:
        """About how much memory this holds."""
        copies = 1 if self._standing is None or self._standing is self._events else 2
        derived = self.shortlist.nbytes if self.shortlist else 0
        return (
            OBJECT_BYTES + copies * self._events.nbytes + PENDING_EVENT_BYTES * len(self._pending) + derived
        )
