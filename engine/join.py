"""Which of a shop's slots each of a bundle's rows stands for."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Slots, grown
from engine.bundle import Bundle
from engine.shop import Shop


class Join(NamedTuple):
    """Each row's slot and each slot's row, or -1."""

    slot_of: Slots
    row_of: Slots

    @classmethod
    def of(cls, shop: Shop, bundle: Bundle) -> "Join":
        """By the ids' keys, so no id is read. Slots are only ever added, so any thread may do this."""
        row_keys, keys = bundle.arrays["item_keys"], shop.vocabulary.keys[: len(shop.vocabulary)]
        rows = np.minimum(row_keys.searchsorted(keys), len(row_keys) - 1)
        row_of = np.where(row_keys[rows] == keys, rows, -1).astype(np.int32)
        slot_of, known = np.full(len(row_keys), -1, np.int32), np.flatnonzero(row_of >= 0)
        slot_of[row_of[known]] = known
        return cls(slot_of, row_of)

    def completed(self, shop: Shop, bundle: Bundle) -> "Join":
        """With a slot for every row, new if the shop had not met its item."""
        shop.make_room()
        slot_of, row_of = self
        if len(new := np.flatnonzero(slot_of < 0)):
            slot_of[new] = shop.slots(bundle.item_ids(new))
            row_of = grown(row_of, len(shop.vocabulary), -1)
            row_of[slot_of[new]] = new
        return Join(slot_of, row_of)
