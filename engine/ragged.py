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

    def __setitem__(self, slot: int, row: Array | list[int]) -> None:
        if self._used + len(row) > len(self.values):
            self._compact(len(row))
        start, self._used = self._used, self._used + len(row)
        self.values[start : self._used] = row
        self.spans[slot, 0], self.spans[slot, 1] = start, self._used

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
