"""A shopper's events, bounded and in one order however they arrived, and their summary by product."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Mask, Slots, kernel
from engine.events import ABSENT_CODE, REFUND_CODE, REMOVE_CODE, Behaviors

# [events, 3], oldest first.
Events = NDArray[np.int64]
SLOT, CODE, AT = range(3)
NO_EVENTS: Events = np.empty((0, 3), np.int64)

VERBATIM_EVENTS = 512
ITEM_LIMIT = 10_000
# The models read this many of a shopper's products, the newest, in training and in serving.
MODEL_ITEMS = 256

# Columns of a summary. BEHAVIOR_BITS has bit k set for behavior k. From COUNTS on come
# one count for each behavior, then each behavior's latest moment.
PRODUCT, VARIANT, BEHAVIOR_BITS, LATEST, EVENTS_SINCE, IN_CART, COUNTS = range(7)


class Summary(NamedTuple):
    """A row for each product that a shopper touched, newest first."""

    touched: NDArray[np.int64]
    # `touched`, then the products whose every event was cancelled.
    seen: NDArray[np.int64]
    # What was summed up.
    events: Events


def order_keys(events: Events, keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], ...]:
    """The keys for `np.lexsort`: by moment, then weakest behavior first and cancellations last, then item."""
    return keys[events[:, SLOT]], events[:, CODE] & 0xF, events[:, AT]


def settle(events: Events, keys: NDArray[np.int64]) -> Events:
    """Sort and bound events."""
    events = events[np.lexsort(order_keys(events, keys))]
    return events if len(events) <= VERBATIM_EVENTS else events[bounded(events)]


@kernel
def is_settled(events: Events, added: int) -> bool:
    """Whether settled events are still so with their last ones added: each came later than all before it."""
    for position in range(max(len(events) - added, 1), len(events)):
        if events[position, AT] <= events[position - 1, AT]:
            return False
    return len(events) <= VERBATIM_EVENTS


def bounded(events: Events) -> Mask:
    """Which to keep: the newest events, and one for each of a behavior's newest ITEM_LIMIT items.

    What one call drops, no later event can make worth keeping. So arrival order does not matter.
    """
    newest_first = events[::-1]
    keep = np.arange(len(events)) < VERBATIM_EVENTS
    latest = np.sort(
        np.unique(newest_first[:, SLOT] << 4 | newest_first[:, CODE] & 0xF, return_index=True)[1]
    )
    codes = newest_first[latest, CODE]
    for code in np.unique(codes):
        keep[latest[codes == code][:ITEM_LIMIT]] = True
    return keep[::-1]


@kernel
def cancel(events: Events, cart: int, target: int, marks: Slots) -> None:
    """Give a negative code to each event that was cancelled.

    Removing an item from the cart cancels the carting. A refund cancels one purchase and its carting.
    """
    if not len(events) or events[:, CODE].min() >= 0:
        return
    for position in range(len(events) - 1, -1, -1):
        slot, code = events[position, SLOT], events[position, CODE]
        refunds, uncarted = divmod(marks[slot] + 1, 2)
        if code == REMOVE_CODE:
            uncarted = 1
        elif code == REFUND_CODE:
            refunds += 1
        elif code == target and refunds:
            refunds, uncarted = refunds - 1, 1
            events[position, CODE] = ABSENT_CODE
        elif code == cart and uncarted:
            events[position, CODE] = ABSENT_CODE
        elif code == target:
            uncarted = 0
        marks[slot] = 2 * refunds + uncarted - 1
    for slot in events[:, SLOT]:
        marks[slot] = -1


def summarize(events: Events, product_of: Slots, behaviors: Behaviors, marks: Slots) -> Summary:
    """Sum up by product the events that were not cancelled."""
    seen, touched = _summarize(events, product_of, len(behaviors.names), behaviors.cart, marks)
    return Summary(seen[:touched], seen, events)


@kernel
def _summarize(
    events: Events, product_of: Slots, behaviors: int, cart: int, marks: Slots
) -> tuple[NDArray[np.int64], int]:
    rows = np.zeros((len(events), COUNTS + 2 * behaviors), np.int64)
    count = since = 0
    for position in range(len(events) - 1, -1, -1):
        slot, code, at = events[position, SLOT], events[position, CODE], events[position, AT]
        if code < 0:
            continue
        product = product_of[slot]
        if marks[product] < 0:
            marks[product] = count
            rows[count, PRODUCT], rows[count, VARIANT] = product, slot
            rows[count, LATEST], rows[count, EVENTS_SINCE] = at, since
            count += 1
        row = marks[product]
        if code == cart and rows[row, COUNTS + behaviors - 1] == 0:
            rows[row, IN_CART] = 1
        if rows[row, COUNTS + code] == 0:
            rows[row, COUNTS + behaviors + code] = at
        rows[row, COUNTS + code] += 1
        rows[row, BEHAVIOR_BITS] |= 1 << code
        since += 1
    touched = count
    for position in range(len(events)):
        product = product_of[events[position, SLOT]]
        if marks[product] < 0:
            marks[product], rows[count, PRODUCT] = count, product
            count += 1
    for row in range(count):
        marks[rows[row, PRODUCT]] = -1
    return rows[:count], touched
