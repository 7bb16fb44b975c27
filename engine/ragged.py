"""A row of any length for each slot, without an object for each."""

import numpy as np
from numpy.typing import DTypeLike

from engine.arrays import Array, grown, kernel


class Ragged:
    """A slot's row is `values[spans[slot, 0] : spans[slot, 1]]`."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.spans: Array = np.zeros((0, 2), np.int64)
        self.values: Array = np.zeros(0, dtype)
        self._used = 0

    def grow(self, capacity: int) -> None:
        self.spans = grown(self.spans, capacity)

    def __getitem__(self, slot: int) -> Array:
        return self.values[self.spans.item(slot, 0) : self.spans.item(slot, 1)]

    def replace(self, slots: list[int], values: Array, lengths: list[int]) -> None:
        """Give distinct slots new rows, which lie end to end in `values`."""
        if self._used + len(values) > len(self.values):
            self._compact(len(values))
        edges = self._used + np.cumsum([0, *lengths])
        self.values[self._used : edges[-1]] = values
        self.spans[slots] = np.column_stack((edges[:-1], edges[1:]))
        self._used += len(values)

    def _compact(self, room: int) -> None:
        """Drop the rows that were replaced, and leave room for a quarter as much again."""
        self._used = int(self.spans[:, 1].sum() - self.spans[:, 0].sum())
        values = np.zeros(self._used + self._used // 4 + len(self.spans) + room, self.values.dtype)
        _move(self.spans, self.values, values)
        self.values = values


@kernel
def _move(spans: Array, values: Array, destination: Array) -> None:
    used = 0
    for span in spans:
        start = used
        for place in range(span[0], span[1]):
            destination[used] = values[place]
            used += 1
        span[0], span[1] = start, used
