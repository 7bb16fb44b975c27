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
    """A longer copy of an array. Zeros take no memory until they are written to."""
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    if fill:
        longer[len(array) :] = fill
    return longer


@kernel
def best(scores: Array, count: int) -> Slots:
    """The positions of the highest scores, best first. The earlier of two equal scores wins."""
    count = min(count, len(scores))
    chosen, held = np.empty(count, np.int32), np.empty(count, scores.dtype)
    for position in range(len(scores) if count else 0):
        score = scores[position]
        if position >= count and score <= held[count - 1]:
            continue
        place = min(position, count - 1)
        while place > 0 and held[place - 1] < score:
            chosen[place], held[place] = chosen[place - 1], held[place - 1]
            place -= 1
        chosen[place], held[place] = position, score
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
def locate(wanted: Slots, held: Slots, marks: Slots) -> Slots:
    """Where each wanted slot is in `held`: -1 if it is absent, or is -1 itself.

    `marks` is scratch space: -1 for every slot, before and after, here and in every other kernel.
    """
    for position, slot in enumerate(held):
        marks[slot] = position
    positions = np.empty(len(wanted), np.int32)
    for position, slot in enumerate(wanted):
        positions[position] = marks[slot] if slot >= 0 else -1
    for slot in held:
        marks[slot] = -1
    return positions


@kernel
def joined(held: Slots, wanted: Slots, marks: Slots) -> tuple[Slots, Slots]:
    """`held`, then those of the distinct `wanted` that it lacks; and where each wanted slot is in that."""
    positions, both, count = (
        locate(wanted, held, marks),
        np.empty(len(held) + len(wanted), np.int32),
        len(held),
    )
    for position, slot in enumerate(held):
        both[position] = slot
    for position, slot in enumerate(wanted):
        if positions[position] < 0:
            both[count], positions[position] = slot, count
            count += 1
    return both[:count], positions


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
