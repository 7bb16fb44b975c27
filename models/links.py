"""Co-visitation: each item's strongest links to others."""

from itertools import pairwise

import numpy as np
import scipy.sparse

from engine.arrays import Array, Floats, Mask, Slots, best, kernel
from engine.covisitation import BOUGHT, KINDS, LEADS_TO, NEARBY, SHARED
from engine.events import DAY, UNDATED
from models.interactions import Interactions

NEARBY_EVENTS = 5
# One shared shopper between two rare items is weak evidence.
SHRINKAGE = 2.0
# What two purchases by one shopper count for, against two on one day.
BOUGHT_APART = 0.3
LARGEST_BASKET = 100
BLOCK_PRODUCTS = 30_000_000


def link_items(data: Interactions, wanted: Mask, each: int) -> tuple[Slots, Floats]:
    """Each item's best `each` among the wanted ones, padded with -1, and strengths [items, each, kinds]."""
    everything, nearby = data.matrix(), _nearby(data)
    purchases, baskets = data.matrix(data.having(data.behaviors - 1)), _baskets(data)
    apart = BOUGHT_APART if baskets.nnz else 1
    factors = {
        SHARED: (_discounted(everything).T.tocsr(), everything),
        BOUGHT: (
            scipy.sparse.vstack((_discounted(purchases) * apart, _discounted(baskets))).T.tocsr(),
            scipy.sparse.vstack((purchases, baskets)).tocsr(),
        ),
    }
    factors[LEADS_TO] = factors[SHARED][0], purchases
    # Each item's size as a link's start, and as its end.
    sizes = np.empty((2, data.items, KINDS), np.float32)
    sizes[:, :, NEARBY] = nearby.sum(axis=1)
    for kind, (by_item, _) in factors.items():
        sizes[:, :, kind] = by_item.sum(axis=1)
    sizes[1, :, LEADS_TO] = purchases.sum(axis=0)
    links = np.full((data.items, each), -1, np.int32)
    strengths = np.zeros((data.items, each, KINDS), np.float32)
    work = np.cumsum(everything.T @ np.diff(everything.indptr))
    edges = np.unique([0, *np.searchsorted(work, np.arange(0, work[-1], BLOCK_PRODUCTS)), data.items])
    for start, end in pairwise(edges):
        counts = {kind: left[start:end] @ right for kind, (left, right) in factors.items()}
        counts[NEARBY] = nearby[start:end]
        parts = tuple(
            (part.indptr.astype(np.int64), part.indices.astype(np.int32), part.data.astype(np.float32))
            for _, part in sorted(counts.items())
        )
        _strongest(parts, sizes, wanted, start, links[start:end], strengths[start:end])
    return links, strengths


def _discounted(groups: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """A shopper or a basket that holds everything says little about any pair."""
    sizes = np.diff(groups.indptr)
    weights = 1 / np.log2(2 + sizes, dtype=np.float32)
    discounted = groups.copy()
    discounted.data = np.repeat(weights / weights[sizes > 0].mean() if groups.nnz else weights, sizes)
    return discounted


def _baskets(data: Interactions) -> scipy.sparse.csr_array:
    """[baskets, items]: what one shopper bought on one day."""
    bought = (data.event_behaviors == data.behaviors - 1) & (data.event_moments != UNDATED)
    days = data.event_users[bought].astype(np.int64) << 20 | data.event_moments[bought] // DAY
    distinct, baskets = np.unique(days, return_inverse=True)
    ones, shape = np.ones(len(days), np.float32), (len(distinct), data.items)
    matrix = scipy.sparse.csr_array((ones, (baskets, data.event_items[bought])), shape=shape)
    return matrix[np.diff(matrix.indptr) <= LARGEST_BASKET]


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
    """Turn each kind's counts (sparse rows) into shrunk cosines, and keep the highest sums."""
    items = len(wanted)
    cosines, totals, met = (
        np.zeros((items, KINDS), np.float32),
        np.zeros(items, np.float32),
        np.empty(items, np.int32),
    )
    for row in range(len(links)):
        item, found = start + row, 0
        for kind in range(KINDS):
            offsets, others, values = counts[kind]
            for place in range(offsets[row], offsets[row + 1]):
                other = others[place]
                if other == item or not wanted[other]:
                    continue
                if totals[other] == 0:
                    met[found] = other
                    found += 1
                cosine = values[place] / ((sizes[0, item, kind] * sizes[1, other, kind]) ** 0.5 + SHRINKAGE)
                cosines[other, kind] = cosine
                totals[other] += cosine
        for place, position in enumerate(best(totals[met[:found]], links.shape[1])):
            links[row, place] = met[position]
            for kind in range(KINDS):
                strengths[row, place, kind] = cosines[met[position], kind]
        for other in met[:found]:
            totals[other] = 0
            for kind in range(KINDS):
                cosines[other, kind] = 0
