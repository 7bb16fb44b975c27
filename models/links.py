"""Co-visitation: each item's strongest links to others, and plain facts about it."""

import numpy as np
import scipy.sparse

from engine.arrays import Array, Floats, Mask, Slots, best, kernel
from engine.covisitation import BOUGHT, NEARBY, SHARED
from engine.events import DAY, UNDATED
from models.interactions import Interactions

NEARBY_EVENTS = 5
# One shared shopper between two rare items is weak evidence.
SHRINKAGE = 2.0
BLOCK_PRODUCTS = 30_000_000


def link_items(data: Interactions, wanted: Mask, each: int) -> tuple[Slots, Floats]:
    """Each item's best `each` among the wanted ones, padded with -1, and strengths [items, each, 3]."""
    everything, purchases = data.matrix(), data.matrix(data.having(data.behaviors - 1))
    nearby = _nearby(data)
    sizes = np.empty((data.items, 3), np.float32)
    sizes[:, NEARBY] = nearby.sum(axis=1)
    factors = {}
    for channel, matrix in ((SHARED, everything), (BOUGHT, purchases)):
        # A shopper who touches everything says little about any pair.
        weights = 1 / np.log2(2 + np.diff(matrix.indptr))
        weights /= weights[np.diff(matrix.indptr) > 0].mean() if matrix.nnz else 1
        weighted = (matrix * weights[:, None].astype(np.float32)).T.tocsr()
        factors[channel], sizes[:, channel] = (weighted, matrix), weighted.sum(axis=1)
    links, strengths = np.full((data.items, each), -1, np.int32), np.zeros((data.items, each, 3), np.float32)
    work = np.cumsum(everything.T @ np.diff(everything.indptr))
    edges = np.unique([0, *np.searchsorted(work, np.arange(0, work[-1], BLOCK_PRODUCTS)), data.items])
    for start, end in zip(edges[:-1], edges[1:], strict=True):
        counts = {channel: left[start:end] @ right for channel, (left, right) in factors.items()}
        counts[NEARBY] = nearby[start:end]
        parts = tuple(
            (part.indptr.astype(np.int64), part.indices.astype(np.int32), part.data.astype(np.float32))
            for _, part in sorted(counts.items())
        )
        _strongest(parts, sizes, wanted, start, links[start:end], strengths[start:end])
    return links, strengths


def item_facts(data: Interactions) -> Floats:
    """[items, 3]: shoppers; how often one who showed interest bought; how often a buyer bought again."""
    target = data.behaviors - 1
    interested = data.pair_bits & (1 << target) - 1 > 0
    buyers = np.bincount(data.pair_items[data.having(target)], minlength=data.items)
    converted = np.bincount(data.pair_items[interested & data.having(target)], minlength=data.items)
    conversion = (converted + 0.5) / (np.bincount(data.pair_items[interested], minlength=data.items) + 8)
    bought = data.event_behaviors == target
    pairs, counts = np.unique(
        data.event_users[bought].astype(np.int64) * data.items + data.event_items[bought], return_counts=True
    )
    repeats = np.bincount(pairs[counts > 1] % data.items, minlength=data.items) / (buyers + 3)
    return np.column_stack((data.item_degrees, 20 * conversion, 20 * repeats)).astype(np.float32)


def _nearby(data: Interactions) -> scipy.sparse.csr_array:
    """How often two items came within a few events of each other on one day, counted once a shopper."""
    users, items, moments = data.event_users, data.event_items, data.event_moments
    shape = data.items, data.items
    counts = scipy.sparse.csr_array(shape, dtype=np.float32)
    for distance in range(1, NEARBY_EVENTS + 1):
        earlier, later = slice(None, -distance), slice(distance, None)
        close = (users[earlier] == users[later]) & (items[earlier] != items[later])
        close &= (moments[earlier] != UNDATED) & (moments[later] - moments[earlier] < DAY)
        first, second = items[earlier][close], items[later][close]
        steps = (users[later][close].astype(np.int64) * data.items + first) * data.items + second
        distinct = np.unique(steps, return_index=True)[1]
        weights = np.full(len(distinct), distance**-0.5, np.float32)
        counts += scipy.sparse.csr_array((weights, (first[distinct], second[distinct])), shape=shape)
    return (counts + 0.7 * counts.T).tocsr()


@kernel
def _strongest(
    counts: tuple[tuple[Array, Array, Array], ...],
    sizes: Floats,
    wanted: Mask,
    start: int,
    links: Slots,
    strengths: Floats,
) -> None:
    """Turn each channel's counts (sparse rows) into shrunk cosines, and keep the items with the highest sums."""
    cosines, met = np.zeros((len(sizes), 3), np.float32), np.empty(len(sizes), np.int32)
    totals = np.zeros(len(sizes), np.float32)
    for row in range(len(links)):
        item, found = start + row, 0
        for channel in range(3):
            offsets, others, values = counts[channel]
            for place in range(offsets[row], offsets[row + 1]):
                other = others[place]
                if other == item or not wanted[other]:
                    continue
                if totals[other] == 0:
                    met[found] = other
                    found += 1
                cosine = values[place] / ((sizes[item, channel] * sizes[other, channel]) ** 0.5 + SHRINKAGE)
                cosines[other, channel] = cosine
                totals[other] += cosine * (0.5 if channel == BOUGHT else 1)
        for place, position in enumerate(best(totals[met[:found]], links.shape[1])):
            links[row, place] = met[position]
            for channel in range(3):
                strengths[row, place, channel] = cosines[met[position], channel]
        for other in met[:found]:
            totals[other] = cosines[other, 0] = cosines[other, 1] = cosines[other, 2] = 0
