"""Each item's brand, categories and attributes, as numbers in one flat array."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Floats, Mask, Slots, kernel
from engine.history import BEHAVIOR_BITS, MODEL_ITEMS, PRODUCT
from engine.items import Item
from engine.ragged import Ragged
from engine.rules import Label
from engine.vocabulary import stable_key

NO_BRAND = 0
UNKNOWN_LABEL = -1


class LabelTable(NamedTuple):
    """`codes[spans[slot, 0] : spans[slot, 1]]` is an item's brand, then its categories, then its attributes.

    Brands and categories are numbered from 1. Attributes, which may all differ, are negative hashes.
    """

    spans: NDArray[np.int64]
    codes: NDArray[np.int64]


class Labels:
    """Keeps a LabelTable as items come and change."""

    def __init__(self) -> None:
        self._rows = Ragged(np.int64)
        self._numbers: dict[Label, int] = {}

    def __len__(self) -> int:
        return len(self._numbers) + 1

    @property
    def table(self) -> LabelTable:
        return LabelTable(self._rows.spans, self._rows.values)

    def grow(self, capacity: int) -> None:
        self._rows.grow(capacity)

    def code(self, label: Label) -> int:
        if label[0] in ("brand", "category"):
            return self._numbers.get(label, UNKNOWN_LABEL)
        return -2 - stable_key(repr(label)) // 2

    def assign(self, items: dict[int, Item]) -> None:
        """Replace each slot's labels with its item's."""
        # Items share most of their labels.
        number, code = cache(self._number), cache(self.code)
        codes, lengths = [], []
        for item in items.values():
            row = [number(("brand", item.brand)) if item.brand else NO_BRAND]
            for name in dict.fromkeys(item.categories):
                row.append(number(("category", name)))
            for name, value in item.attributes.items():
                row.append(code((f"attribute:{name}", value)))
            codes += row
            lengths.append(len(row))
        self._rows.replace(list(items), np.array(codes, np.int64), lengths)

    def matching(self, labels: Iterable[Label], slots: Slots) -> Mask:
        """Which of the slots have any of the labels."""
        return _matching(self.table, np.array([self.code(label) for label in labels], np.int64), slots)

    def _number(self, label: Label) -> int:
        return self._numbers.setdefault(label, len(self._numbers) + 1)


@kernel
def _matching(labels: LabelTable, wanted: NDArray[np.int64], slots: Slots) -> Mask:
    found = np.zeros(len(slots), np.bool_)
    for position, slot in enumerate(slots):
        for place in range(labels.spans[slot, 0], labels.spans[slot, 1]):
            for code in wanted:
                found[position] |= labels.codes[place] == code
    return found


@contextmanager
def leanings(labels: Labels, touched: NDArray[np.int64], shares: Floats) -> Iterator[Slots]:
    """Yields the touched products' labels. Meanwhile `shares` has each one's recent and overall share.

    `shares` is scratch space: [labels, 2], and all zero before and after.
    """
    leaned_to = _lean(labels.table, touched, len(labels), shares)
    try:
        yield leaned_to
    finally:
        _level(leaned_to, shares)


@kernel
def _level(leaned_to: Slots, shares: Floats) -> None:
    for code in leaned_to:
        shares[code, 0] = shares[code, 1] = 0


@kernel
def _lean(labels: LabelTable, touched: NDArray[np.int64], count: int, shares: Floats) -> Slots:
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
