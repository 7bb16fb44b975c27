"""One shopper's state."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from engine.history import (
    NO_EVENTS,
    VERBATIM_EVENTS,
    Events,
    Summary,
    cancel,
    is_settled,
    settle,
    summarize,
)
from engine.packed_events import pack, pack_one, unpack

if TYPE_CHECKING:
    from engine.shop import Shop

# item id, event name, moment
Row = tuple[str, str, int]

OBJECT_BYTES = 300


class Shopper:
    """A history, and what a model last derived from it. Adding events is cheap; the next read sorts them."""

    __slots__ = ("_packed", "_shop", "_unsorted", "cleared_at", "shortlist", "stamp", "user_id")

    def __init__(
        self, shop: "Shop", user_id: str | None, events: Events = NO_EVENTS, cleared_at: int = 0
    ) -> None:
        self._shop = shop
        self._packed, self._unsorted = pack(events), 0
        self.user_id = user_id
        self.cleared_at = cleared_at
        # A packed Shortlist, and the `Trained.stamp` that it was made under.
        self.shortlist, self.stamp = b"", 0

    def add(self, rows: Sequence[Row]) -> None:
        """Take events, in any order."""
        codes, meet = self._shop.behaviors.codes, self._shop.meet
        new = [
            pack_one(slot, codes[event], at)
            for item_id, event, at in rows
            if event in codes and (slot := meet(item_id)) is not None
        ]
        self._packed += b"".join(new)
        self._unsorted += len(new)
        self.shortlist, self.stamp = b"", 0
        if self._unsorted > VERBATIM_EVENTS:
            self.events()

    def events(self) -> Events:
        """The bounded history, oldest first."""
        events = unpack(self._packed)
        if self._unsorted and not is_settled(events, self._unsorted):
            events = settle(events, self._shop.vocabulary.keys)
            self._packed = pack(events)
        self._unsorted = 0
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
        return OBJECT_BYTES + len(self._packed) + len(self.shortlist)
