"""Plays a log back into a shop, stopping at each query. Serving's own code then answers it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Mask
from engine.history import AT
from engine.shop import Shop
from engine.shopper import Shopper
from training.log import Snapshot
from training.splits import Split

COUNTED_AT_ONCE = 200_000


class Moment(NamedTuple):
    """A shopper as they were, and the products that they went on to buy."""

    user: int
    shopper: Shopper
    at: int
    bought: Array
    # One over the number of queries in this visit.
    share: float


def replay(snapshot: Snapshot, shop: Shop, split: Split, hidden: Mask | None = None) -> Iterator[Moment]:
    """`shop` must have no trends yet. `hidden` events reach neither the trends nor any history."""
    log, queries, timed = snapshot.log, split.queries, snapshot.timed
    visible = np.ones(len(log), np.bool_) if timed else split.known.copy()
    if hidden is not None:
        visible &= ~hidden
    feed = np.flatnonzero(visible)
    feed = feed[np.argsort(log.moments[feed], kind="stable")]
    fed_until = (
        np.searchsorted(log.moments[feed], queries.moments)
        if timed
        else np.full(len(queries.cuts), len(feed))
    )
    starts, stops = log.start_of(queries.users), queries.cuts if timed else log.start_of(queries.users + 1)
    _, visits, asked = np.unique(queries.ends, return_inverse=True, return_counts=True)
    shares, fed = 1 / asked[visits], 0
    for query in np.argsort(queries.moments, kind="stable"):
        while fed < fed_until[query]:
            batch = feed[fed : min(fed_until[query], fed + COUNTED_AT_ONCE)]
            shop.count(log.events[batch], snapshot.user_keys[log.users[batch]], np.ones(len(batch), np.bool_))
            fed += len(batch)
        user, own = int(queries.users[query]), slice(starts[query], stops[query])
        history, later = log.events[own][visible[own]], slice(queries.cuts[query], queries.ends[query])
        bought = shop.catalogue.product_of[log.slots[later][log.codes[later] == snapshot.behaviors.target]]
        bought = bought[snapshot.sellable[bought]]
        at = max(int(queries.moments[query]), int(history[-1, AT]) if len(history) else 0)
        yield Moment(
            user, Shopper(shop, snapshot.user_ids[user], history), at, np.unique(bought), shares[query]
        )
