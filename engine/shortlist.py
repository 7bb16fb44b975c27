"""The models' candidates for one shopper, and what the models think of each.

None of it depends on the clock or the request, so it is kept until the shopper's next event.
"""

from struct import Struct
from typing import NamedTuple

import lz4.block
import numpy as np
from numpy.typing import NDArray

from engine.arrays import Array, Slots, kernel
from engine.covisitation import CHANNELS

# Rows of `Opinions`, after the co-visitation channels. A gap is how far a score is below the best found.
LINK_SHARE, DBMR_GAP, DNCLR_GAP, TEXT_MEAN, TEXT_NEAREST, SOURCE = range(CHANNELS, CHANNELS + 6)
OPINIONS = SOURCE
# [SOURCE + 1, candidates], one byte each, since every cached shopper holds them: STEPS * sqrt(value).
# SOURCE is whole: `Spread.sources` plus 1, or 0.
Opinions = NDArray[np.uint8]
STEPS = 48.0
NO_OPINIONS: Opinions = np.zeros((SOURCE + 1, 0), np.uint8)

SLOT_BYTES = 4
_HEAD = Struct("2i3d")


class Yardsticks(NamedTuple):
    """The best that each source found, which other candidates are measured against."""

    pull: float
    dbmr: float
    dnclr: float


class Shortlist(NamedTuple):
    """The first `retrieved` slots are the models' candidates; the rest were only asked about."""

    slots: Slots
    opinions: Opinions
    retrieved: int
    yardsticks: Yardsticks

    def packed(self, count: int) -> bytes:
        """The first `count` slots. Most opinions are 0, so they compress to half, in microseconds."""
        head = _HEAD.pack(count, self.retrieved, *self.yardsticks)
        packed: bytes = lz4.block.compress(head + _planes(self.slots, self.opinions, count).tobytes())
        return packed

    @classmethod
    def unpacked(cls, packed: bytes) -> "Shortlist":
        plain = lz4.block.decompress(packed, return_bytearray=True)
        count, retrieved, *yardsticks = _HEAD.unpack_from(plain)
        planes: Array = np.ndarray((SLOT_BYTES + SOURCE + 1, count), np.uint8, plain, _HEAD.size)
        return cls(_slots_in(planes), planes[SLOT_BYTES:], retrieved, Yardsticks(*yardsticks))


@kernel
def _planes(slots: Slots, opinions: Opinions, count: int) -> Array:
    """The slots a byte at a time, since their high bytes are much alike; then the opinions."""
    planes = np.empty((SLOT_BYTES + len(opinions), count), np.uint8)
    for row in range(len(planes)):
        for place in range(count):
            planes[row, place] = (
                slots[place] >> 8 * row if row < SLOT_BYTES else opinions[row - SLOT_BYTES, place]
            )
    return planes


@kernel
def _slots_in(planes: Array) -> Slots:
    slots = np.zeros(planes.shape[1], np.int32)
    for row in range(SLOT_BYTES):
        for place in range(len(slots)):
            slots[place] |= np.int32(planes[row, place]) << 8 * row
    return slots
