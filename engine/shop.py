"""What a worker knows of the shop between trainings: its items and their trends."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Floats, Slots
from engine.catalogue import Catalogue
from engine.events import Behaviors, Event
from engine.history import NO_EVENTS, SLOT, Events
from engine.items import Item
from engine.popular import Popular
from engine.saved_trends import SavedTrends
from engine.shopper import Row, Shopper
from engine.trends import Trends
from engine.vocabulary import Vocabulary, stable_key

STRANGER_LIMIT = 100_000


class Shop:
    """Outlives models: a swap changes no slot, so no state has to be rebuilt. Not thread-safe."""

    def __init__(self, behaviors: Behaviors, admit_unlisted: bool = False) -> None:
        self.behaviors = behaviors
        self.vocabulary = Vocabulary()
        self.catalogue = Catalogue(admit_unlisted)
        self.trends = Trends(len(behaviors))
        self.popular = Popular(self.vocabulary, self.catalogue, self.trends)
        # Scratch space for the kernels, by slot and by label.
        self.marks: Slots = np.zeros(0, np.int32)
        self.label_shares: Floats = np.zeros((1, 2), np.float32)
        self._grouping = self.catalogue.grouping_revision
        self._strangers = 0
        self.make_room()

    def make_room(self) -> None:
        """Extend every array by slot to the vocabulary's capacity."""
        capacity = len(self.vocabulary.keys)
        if capacity > len(self.marks):
            self.marks = np.full(capacity, -1, np.int32)
            self.catalogue.grow(capacity)
            self.trends.grow(capacity)

    def update(self, at: int) -> None:
        """Get ready to answer a request at a moment."""
        self.make_room()
        if self._grouping != self.catalogue.grouping_revision:
            self._regroup()
        self.popular.update(at, self.marks)

    def observe(self, events: Sequence[Event]) -> None:
        """Count committed events, once each."""
        codes, add, meet = self.behaviors.codes, self.vocabulary.add, self.meet
        rows = [
            (slot, codes[event], at, stable_key(user_id), trusted)
            for user_id, item_id, event, at, trusted in events
            if event in codes and (slot := add(item_id) if trusted else meet(item_id)) is not None
        ]
        if rows:
            table = np.array(rows, np.int64)
            self.count(table[:, :3].copy(), table[:, 3].copy(), table[:, 4] > 0)

    def count(self, events: Events, user_keys: NDArray[np.int64], trusted: NDArray[np.bool_]) -> None:
        """`observe`, for events that are arrays already."""
        self.make_room()
        slots, product_of = events[:, SLOT].astype(np.int32), self.catalogue.product_of
        self.trends.add(events, user_keys, product_of)
        self.catalogue.sight(slots[trusted])
        self.popular.touch(product_of[slots])

    def list_items(self, items: Iterable[Item]) -> None:
        add = self.vocabulary.add
        by_slot = {add(item.item_id): item for item in items}
        groups = {slot: add(item.group_id) for slot, item in by_slot.items() if item.group_id}
        self.make_room()
        if by_slot:
            self.catalogue.list_items(by_slot, groups)
        if len(self.catalogue.labels) > len(self.label_shares):
            self.label_shares = np.zeros((2 * len(self.catalogue.labels), 2), np.float32)

    def delete_items(self, item_ids: Iterable[str]) -> None:
        if slots := list(set(self.slots(item_ids).tolist())):
            self.catalogue.delete_items(slots)

    def unlist_items(self, item_ids: Iterable[str]) -> None:
        """As if they had never been listed, which unlike a deletion leaves them to their events."""
        if slots := list(set(self.slots(item_ids).tolist())):
            self.catalogue.unlist_items(slots)

    def meet(self, item_id: str) -> int | None:
        """The slot of an id that may be made up. Only so many get one, or a browser could fill memory."""
        slot = self.vocabulary.slots.get(item_id)
        if slot is None and self._strangers < STRANGER_LIMIT:
            self._strangers += 1
            return self.vocabulary.add(item_id)
        return slot

    def slots(self, item_ids: Iterable[str]) -> Slots:
        """The slots of some ids, new if need be."""
        slots = np.fromiter(map(self.vocabulary.add, item_ids), np.int32)
        self.make_room()
        return slots

    def shopper(self, user_id: str | None, rows: Sequence[Row], cleared_at: int = 0) -> Shopper:
        """A shopper with stored events. A model trained before `cleared_at` does not know them by id."""
        shopper = Shopper(self, user_id, NO_EVENTS, cleared_at)
        shopper.add(rows)
        return shopper

    def visitor(self, rows: Sequence[Row], base: Shopper | None = None) -> Shopper:
        """A shopper with events that are not stored. Items that the shop never met are left out."""
        visitor = Shopper(self, base.user_id, base.events(), base.cleared_at) if base else Shopper(self, None)
        visitor.add([row for row in rows if row[0] in self.vocabulary.slots])
        return visitor

    def save_trends(self) -> SavedTrends:
        count, trends = len(self.vocabulary), self.trends
        self.make_room()
        sums, sighted = trends.by_item[:count].copy(), self.catalogue.sighted[:count].copy()
        return SavedTrends(
            self.vocabulary.ids, self.behaviors.names, sums, sighted, trends.anchor, trends.newest
        )

    def load_trends(self, saved: SavedTrends) -> None:
        """Replace the trends and sightings."""
        slots = self.slots(saved.items[: len(saved.sums)])
        self.trends.replace(slots, saved.sums, saved.anchor, saved.newest)
        self.catalogue.replace_sightings(slots[saved.sighted])
        self._regroup()

    def _regroup(self) -> None:
        self.trends.regroup(self.catalogue.product_of)
        self._grouping = self.catalogue.grouping_revision
