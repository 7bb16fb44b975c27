"""Array types, and the few compiled helpers that the whole engine shares."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Slots = NDArray[np.int32]
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

NO_SLOTS: Slots = np.empty(0, np.int32)

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function on first use and keep the machine code on disk."""
    # Reordered sums let loops use SIMD; NaN and infinity keep their meaning.
    return cast(
        Function, numba.njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")(function)
    )


def grown(array: Array, length: int, fill: float = 0) -> Array:
    """A longer copy of an array."""
    longer = np.full((length, *array.shape[1:]), fill, array.dtype)
    longer[: len(array)] = array
    return longer


@kernel
def best(scores: Array, count: int) -> Slots:
    """The positions of the highest scores, best first. The earlier of two equal scores wins."""
    count = min(count, len(scores))
    chosen, held = np.empty(count, np.int32), 0
    if count == 0:
        return chosen
    for position in range(len(scores)):
        score = scores[position]
        if held == count and score <= scores[chosen[count - 1]]:
            continue
        held = min(held + 1, count)
        place = held - 1
        while place > 0 and scores[chosen[place - 1]] < score:
            chosen[place] = chosen[place - 1]
            place -= 1
        chosen[place] = position
    return chosen


@kernel
def dots(table: Floats, rows: Slots, vector: Floats) -> Floats:
    """table[rows] @ vector without the copy. A row of -1 gives 0."""
    products = np.zeros(len(rows), np.float32)
    for position, row in enumerate(rows):
        if row >= 0:
            total = np.float32(0)
            for column in range(len(vector)):
                total += table[row, column] * vector[column]
            products[position] = total
    return products


@kernel
def locate(wanted: Slots, held: Slots, marks: Slots) -> tuple[Slots, int]:
    """Where each wanted slot is in `held` (-1 if absent), and how many are absent.

    `marks` is scratch space: -1 for every slot, before and after, here and in every other kernel.
    """
    for position, slot in enumerate(held):
        marks[slot] = position
    positions, absent = np.empty(len(wanted), np.int32), 0
    for position, slot in enumerate(wanted):
        positions[position] = marks[slot]
        absent += marks[slot] < 0
    for slot in held:
        marks[slot] = -1
    return positions, absent


@kernel
def admit(slots: Slots, allowed: Mask, blocked: Slots, marks: Slots) -> Slots:
    """The distinct slots that are allowed and not blocked, in their order."""
    for slot in blocked:
        marks[slot] = 0
    admitted, count = np.empty(len(slots), np.int32), 0
    for slot in slots:
        if slot >= 0 and allowed[slot] and marks[slot] < 0:
            marks[slot] = 0
            admitted[count] = slot
            count += 1
    for slot in blocked:
        marks[slot] = -1
    for slot in admitted[:count]:
        marks[slot] = -1
    return admitted[:count]


@kernel
def first_new(slots: Slots, own: Slots, count: int, marks: Slots) -> Slots:
    """The first distinct slots that are not among `own`."""
    for slot in own:
        marks[slot] = 0
    new, total = np.empty(count, np.int32), 0
    for slot in slots:
        if marks[slot] < 0 and total < count:
            marks[slot], new[total] = 0, slot
            total += 1
    for slot in own:
        marks[slot] = -1
    for slot in new[:total]:
        marks[slot] = -1
    return new[:total]
