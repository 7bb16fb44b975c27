"""Events in half the room, for keeping: slot and code in one word, and the moment in two."""

from struct import Struct

import numpy as np

from engine.arrays import Array, kernel
from engine.history import AT, CODE, SLOT, Events

_EVENT = Struct("=3I")
_LOW = 2**32 - 1


def pack_one(slot: int, code: int, at: int) -> bytes:
    return _EVENT.pack(*_words(slot, code, at))


def pack(events: Events) -> bytes:
    return _narrowed(events).tobytes()


def unpack(packed: bytes) -> Events:
    return _widened(np.frombuffer(packed, np.uint32))


@kernel
def _words(slot: int, code: int, at: int) -> tuple[int, int, int]:
    return slot << 4 | code + 8, at >> 32, at & _LOW


@kernel
def _narrowed(events: Events) -> Array:
    words = np.empty((len(events), 3), np.uint32)
    for position, row in enumerate(words):
        row[0], row[1], row[2] = _words(events[position, SLOT], events[position, CODE], events[position, AT])
    return words


@kernel
def _widened(words: Array) -> Events:
    events = np.empty((len(words) // 3, 3), np.int64)
    for position in range(len(events)):
        first, high = np.int64(words[3 * position]), np.int64(words[3 * position + 1])
        events[position, SLOT], events[position, CODE] = first >> 4, (first & 0xF) - 8
        events[position, AT] = high << 32 | np.int64(words[3 * position + 2])
    return events
