"""Item ids as array positions."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from engine.arrays import Slots, grown


def stable_key(text: str) -> int:
    """A 63-bit hash that is the same in every process."""
    return xxh3_64_intdigest(text.encode()) >> 1


class Vocabulary:
    """Gives each item id a slot for the life of the process.

    Slots differ between workers, so ties are broken by `keys`, which do not.
    """

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.slots: dict[str, int] = {}
        self.keys: NDArray[np.int64] = np.zeros(1024, np.int64)

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, item_id: str) -> int:
        """The id's slot, new if need be."""
        slot = self.slots.get(item_id)
        if slot is None:
            slot = self.slots[item_id] = len(self.ids)
            self.ids.append(item_id)
            if slot == len(self.keys):
                self.keys = grown(self.keys, slot + slot // 2)
            self.keys[slot] = stable_key(item_id)
        return slot

    def find(self, item_ids: Iterable[str]) -> Slots:
        """The slots of those ids that have one."""
        return np.array([self.slots[item_id] for item_id in item_ids if item_id in self.slots], np.int32)
