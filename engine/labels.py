"""Each item's brand, categories and attributes, as numbers in one flat array."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Floats, Mask, Slots, grown, kernel
from engine.history import BEHAVIOR_BITS, MODEL_ITEMS, PRODUCT
from engine.items import Item
from engine.rules import Label
from engine.vocabulary import stable_key

NO_BRAND = 0
UNKNOWN_LABEL = -1


class LabelTable(NamedTuple):
    """`codes[spans[slot, 0] : spans[slot, 1]]` is an item's brand, then its categories, then its attributes.

    Brands and categories are numbered from 1. Attributes, which may all differ, are negative hashes.
    """

    spans: Slots
    codes: NDArray[np.int64]


class Labels:
    """Keeps a LabelTable as items come and change."""

    def __init__(self) -> None:
        self.table = LabelTable(np.zeros((0, 2), np.int32), np.zeros(1024, np.int64))
        self._numbers: dict[Label, int] = {}
        self._used = 0

    def __len__(self) -> int:
        return len(self._numbers) + 1

    def grow(self, capacity: int) -> None:
        self.table = self.table._replace(spans=grown(self.table.spans, capacity))

    def code(self, label: Label) -> int:
        if label[0] in ("brand", "category"):
            return self._numbers.get(label, UNKNOWN_LABEL)
        return -2 - stable_key(repr(label)) // 2

    def assign(self, slot: int, item: Item) -> None:
        """Replace a slot's labels with an item's."""
        codes = [self._number(("brand", item.brand)) if item.brand else NO_BRAND]
        codes += [self._number(("category", name)) for name in dict.fromkeys(item.categories)]
        codes += [self.code((f"attribute:{name}", value)) for name, value in item.attributes.items()]
        if self._used + len(codes) > len(self.table.codes):
            self._compact(len(codes))
        start, self._used = self._used, self._used + len(codes)
        self.table.codes[start : self._used] = codes
        self.table.spans[slot] = start, self._used

    def matching(self, labels: Iterable[Label], slots: Slots) -> Mask:
        """Which of the slots have any of the labels."""
        return _matching(self.table, np.array([self.code(label) for label in labels], np.int64), slots)

    def _number(self, label: Label) -> int:
        return self._numbers.setdefault(label, len(self._numbers) + 1)

    def _compact(self, room: int) -> None:
        """Drop the labels that changed items left behind, and leave as much room again."""
        spans, codes = self.table
        lengths = spans[:, 1] - spans[:, 0]
        ends = np.cumsum(lengths)
        self._used = int(ends[-1])
        kept = codes[np.repeat(spans[:, 1] - ends, lengths) + np.arange(self._used)]
        packed = np.column_stack((ends - lengths, ends)).astype(np.int32)
        self.table = LabelTable(packed, grown(kept, 2 * (self._used + room) + len(spans)))


@kernel
def _matching(labels: LabelTable, wanted: NDArray[np.int64], slots: Slots) -> Mask:
    found = np.zeros(len(slots), np.bool_)
    for position, slot in enumerate(slots):
        for place in range(labels.spans[slot, 0], labels.spans[slot, 1]):
            for code in wanted:
                found[position] |= labels.codes[place] == code
    return found


@kernel
def leanings(labels: LabelTable, touched: NDArray[np.int64], count: int, shares: Floats) -> Slots:
    """Fill `shares` ([labels, 2], all zero) with each label's share of recent and of all touched products.

    Returns the labels that got a share; the caller zeroes those again.
    """
    touched = touched[:MODEL_ITEMS]
    met, total = np.empty(count, np.int32), 0
    for rank in range(len(touched)):
        slot = touched[rank, PRODUCT]
        for place in range(labels.spans[slot, 0], labels.spans[slot, 1]):
            code = labels.codes[place]
            if code > 0 and touched[rank, BEHAVIOR_BITS]:
                if shares[code, 1] == 0:
                    met[total] = code
                    total += 1
                shares[code, 0] += 0.4 * 0.6**rank
                shares[code, 1] += 1 / len(touched)
    return met[:total]
