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
    STRONGEST_LEAD,
    STRONGEST,
) = range(10)
CHANNELS = 10

LINKS_READ = 16_000


class Spread(NamedTuple):
    """The rows that were reached, what each collected, and its strongest link."""

    rows: Slots
    channels: Floats
    # One number to choose candidates by.
    pulls: Floats
    # Twice the rank of the shopper's item, plus 1 if the two are mainly bought together.
    sources: Slots


@kernel
def spread(
    links: Slots, strengths: Floats, touched: Array, rows: Slots, behaviors: int, marks: Slots
) -> tuple[Slots, Floats, Floats, Slots]:
    """The fields of a Spread. `rows` are those of the shopper's touched products, newest first."""
    # A long history reads only each item's strongest links, so the cost is bounded.
    reached, targets = _reach(links, rows, min(links.shape[1], LINKS_READ // max(len(rows), 1)), marks)
    channels, sources = np.zeros((len(reached), CHANNELS), np.float32), np.zeros(len(reached), np.int32)
    for rank, row in enumerate(rows):
        bits, dated = touched[rank, BEHAVIOR_BITS], touched[rank, LATEST] != UNDATED
        last = np.float32(0.5**rank if dated else 0)
        recent = np.float32(0.85**rank if dated else 0)
        slow = np.float32((1 + rank) ** -0.5 if dated else 1)
        bought = np.float32(bits >> behaviors - 1)
        intent = np.float32(bits > 1 and not bought)
        for place, to in enumerate(targets[rank]):
            if to < 0:
                break
            nearby, shared = strengths[row, place, NEARBY], strengths[row, place, SHARED]
            together, lead = strengths[row, place, BOUGHT], slow * strengths[row, place, LEADS_TO]
            channels[to, NEARBY_LAST] += last * nearby
            channels[to, NEARBY_ALL] += slow * nearby
            channels[to, SHARED_RECENT] += recent * shared
            channels[to, SHARED_ALL] += slow * shared
            channels[to, SHARED_PURCHASES] += slow * bought * shared
            channels[to, SHARED_INTENT] += slow * intent * shared
            channels[to, BOUGHT_ALL] += slow * together
            channels[to, LEADS_TO_ALL] += lead
            channels[to, STRONGEST_LEAD] = max(lead, channels[to, STRONGEST_LEAD])
            strength, strongest = slow * (nearby + shared + together), channels[to, STRONGEST]
            source = 2 * rank + ((together > 0) & (together >= shared))
            sources[to] = source if strength >= strongest else sources[to]
            channels[to, STRONGEST] = max(strength, strongest)
    pulls = np.empty(len(reached), np.float32)
    for position, row in enumerate(channels):
        recent = row[NEARBY_LAST] + row[SHARED_RECENT]
        pulls[position] = 2 * recent + row[NEARBY_ALL] + row[SHARED_ALL] + row[BOUGHT_ALL] + row[LEADS_TO_ALL]
    return reached, channels, pulls, sources


@kernel
def _reach(links: Slots, rows: Slots, depth: int, marks: Slots) -> tuple[Slots, Slots]:
    """The distinct rows that are linked to, and each link's place among them, padded with -1."""
    reached, count = np.empty(len(rows) * depth + 1, np.int32), 0
    targets = np.full((len(rows), depth), -1, np.int32)
    for rank, row in enumerate(rows):
        for place in range(depth if row >= 0 else 0):
            other = links[row, place]
            if other < 0:
                break
            # No branch on the mark, so that many are fetched from memory at once.
            mark = marks[other]
            reached[count] = other
            marks[other] = targets[rank, place] = count if mark < 0 else mark
            count += mark < 0
    for row in reached[:count]:
        marks[row] = -1
    return reached[:count], targets
