"""Spreads a shopper's items over the items that other shoppers took with them."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats, Slots, kernel
from engine.events import UNDATED
from engine.history import BEHAVIOR_BITS, LATEST

# The last axis of the bundle's `link_strengths`. The other item was touched in the same visit, touched by the
# same shopper, bought with this one, or bought by a shopper who touched this one.
NEARBY, SHARED, BOUGHT, LEADS_TO = range(4)
KINDS = 4

# What a candidate collects from its links to the shopper's items.
(
    NEARBY_LAST,
    NEARBY_ALL,
    SHARED_RECENT,
    SHARED_ALL,
    SHARED_PURCHASES,
    SHARED_INTENT,
    BOUGHT_ALL,
    LEADS_TO_ALL,
    STRONGEST,
) = range(9)
CHANNELS = 9

LINKS_READ = 16_000


class Spread(NamedTuple):
    """The rows that were reached, what each collected, and its strongest link."""

    rows: Slots
    channels: Floats
    # Twice the rank of the shopper's item, plus 1 if the two are mainly bought together.
    sources: Slots


def spread(
    links: Slots, strengths: Floats, touched: Array, rows: Slots, behaviors: int, marks: Slots
) -> Spread:
    """`rows` are those of the shopper's touched products, newest first."""
    return Spread(*_spread(links, strengths, touched, rows, behaviors, marks))


@kernel
def _spread(
    links: Slots, strengths: Floats, touched: Array, rows: Slots, behaviors: int, marks: Slots
) -> tuple[Slots, Floats, Slots]:
    # A long history reads only each item's strongest links, so the cost is bounded.
    depth = min(links.shape[1], LINKS_READ // max(len(rows), 1))
    reached, count = np.empty(len(rows) * depth, np.int32), 0
    sources = np.empty(len(reached), np.int32)
    channels = np.empty((len(reached), CHANNELS), np.float32)
    for rank, row in enumerate(rows):
        bits, dated = touched[rank, BEHAVIOR_BITS], touched[rank, LATEST] != UNDATED
        last = np.float32(0.5**rank if dated else 0)
        recent = np.float32(0.85**rank if dated else 0)
        slow = np.float32((1 + rank) ** -0.5 if dated else 1)
        bought = np.float32(bits >> behaviors - 1)
        intent = np.float32(bits > 1 and not bought)
        for place in range(depth if row >= 0 else 0):
            other = links[row, place]
            if other < 0:
                break
            if marks[other] < 0:
                marks[other], reached[count] = count, other
                for channel in range(CHANNELS):
                    channels[count, channel] = 0
                count += 1
            to = marks[other]
            nearby, shared = strengths[row, place, NEARBY], strengths[row, place, SHARED]
            together = strengths[row, place, BOUGHT]
            channels[to, NEARBY_LAST] += last * nearby
            channels[to, NEARBY_ALL] += slow * nearby
            channels[to, SHARED_RECENT] += recent * shared
            channels[to, SHARED_ALL] += slow * shared
            channels[to, SHARED_PURCHASES] += slow * bought * shared
            channels[to, SHARED_INTENT] += slow * intent * shared
            channels[to, BOUGHT_ALL] += slow * together
            channels[to, LEADS_TO_ALL] += slow * strengths[row, place, LEADS_TO]
            strength = slow * (nearby + shared + together)
            if strength >= channels[to, STRONGEST]:
                channels[to, STRONGEST] = strength
                sources[to] = 2 * rank + (together > 0 and together >= shared)
    for row in reached[:count]:
        marks[row] = -1
    return reached[:count], channels[:count], sources[:count]


@kernel
def pull(channels: Floats) -> Floats:
    """One number to choose candidates by."""
    pulls = np.empty(len(channels), np.float32)
    for position, row in enumerate(channels):
        recent = row[NEARBY_LAST] + row[SHARED_RECENT]
        pulls[position] = 2 * recent + row[NEARBY_ALL] + row[SHARED_ALL] + row[BOUGHT_ALL] + row[LEADS_TO_ALL]
    return pulls
