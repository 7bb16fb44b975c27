"""Trends and sightings by item id, for another process to start from."""

import io
from typing import NamedTuple

import numpy as np
import orjson

from engine.arrays import Array, Mask
from engine.events import UNDATED
from engine.trends import TOTALS


class SavedTrends(NamedTuple):
    """A copy, which any thread may pack or unpack."""

    # One for each row of `sums`, and perhaps more.
    items: list[str]
    behaviors: tuple[str, ...]
    sums: Array
    sighted: Mask
    anchor: int = UNDATED
    newest: int = UNDATED

    def packed(self) -> bytes:
        """Items of which nothing is known are left out."""
        kept = np.flatnonzero(self.sums.any(axis=1) | self.sighted)
        names = {"items": [self.items[row] for row in kept.tolist()], "behaviors": self.behaviors}
        file = io.BytesIO()
        np.savez(
            file,
            names=np.frombuffer(orjson.dumps(names), np.uint8),
            sums=self.sums[kept],
            sighted=self.sighted[kept],
            moments=np.array([self.anchor, self.newest]),
        )
        return file.getvalue()

    @classmethod
    def unpacked(cls, packed: bytes | None, behaviors: tuple[str, ...]) -> "SavedTrends":
        """Totals follow their behavior's name, not its position. None is a shop with no events."""
        if packed is None:
            return cls([], behaviors, np.zeros((0, TOTALS + len(behaviors))), np.zeros(0, np.bool_))
        saved = np.load(io.BytesIO(packed))
        names, saved_sums = orjson.loads(saved["names"].tobytes()), saved["sums"]
        sums = np.zeros((len(saved_sums), TOTALS + len(behaviors)))
        sums[:, :TOTALS] = saved_sums[:, :TOTALS]
        for column, name in enumerate(names["behaviors"], TOTALS):
            if name in behaviors:
                sums[:, TOTALS + behaviors.index(name)] = saved_sums[:, column]
        return cls(names["items"], behaviors, sums, saved["sighted"], *saved["moments"].tolist())
