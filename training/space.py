"""Numbers a snapshot's products, users and behaviors as the models and the bundle do."""

from itertools import pairwise

import numpy as np

from engine.arrays import NO_SLOTS, Array, Floats, Mask
from engine.history import BEHAVIOR_BITS, MODEL_ITEMS, PRODUCT, summarize
from engine.vocabulary import stable_key
from models.interactions import HeldOut, Interactions
from training.log import Snapshot
from training.splits import Split

# The most active users get an id embedding. The others are known by their items alone.
ID_EMBEDDINGS = 100_000
LEAST_EVENTS_FOR_ID = 3


class Space:
    """Rows are the products that have events or text, in the order of their keys."""

    def __init__(self, snapshot: Snapshot, texts: Floats | None) -> None:
        self.snapshot, log, self._product_of = snapshot, snapshot.log, snapshot.product_of
        described = NO_SLOTS if texts is None else np.flatnonzero(texts.any(axis=1) & snapshot.listed)
        products = np.union1d(self._product_of[log.slots], described).astype(np.int32)
        keys = np.array([stable_key(snapshot.item_ids[slot]) for slot in products.tolist()], np.int64)
        self.slots, self.keys = products[np.argsort(keys)], np.sort(keys)
        self.row_of = np.full(len(self._product_of), -1, np.int32)
        self.row_of[self.slots] = np.arange(len(self.slots))
        self.row_of = self.row_of[self._product_of]
        self.listed, self.sellable = snapshot.listed[self.slots], snapshot.sellable[self.slots]
        self.modelled = np.unique(log.codes[log.codes >= 0])
        sizes = np.bincount(log.users, minlength=len(snapshot.user_ids))
        active = np.argsort(-sizes, kind="stable")[: min(ID_EMBEDDINGS, (sizes >= LEAST_EVENTS_FOR_ID).sum())]
        self.id_users = active[np.argsort(snapshot.user_keys[active])]
        self.id_rows = np.zeros(len(sizes), np.int64)
        self.id_rows[self.id_users] = 1 + np.arange(len(active))

    def interactions(self, known: Mask) -> Interactions:
        """Each user's pairs come from the engine's own summary, so serving sees the same ones."""
        log, behaviors = self.snapshot.log, self.snapshot.behaviors
        log = log.take(known & (log.codes >= 0))
        starts = log.start_of(np.arange(len(self.id_rows) + 1, dtype=np.int32)).tolist()
        marks = np.full(len(self._product_of), -1, np.int32)
        pairs, count = np.empty((len(log), 3), np.int32), 0
        for user, (start, end) in enumerate(pairwise(starts)):
            if end > start:
                summary = summarize(log.events[start:end], self._product_of, behaviors, marks)
                touched = summary.touched[:MODEL_ITEMS]
                rows, count = pairs[count : count + len(touched)], count + len(touched)
                rows[:, 0], rows[:, 1], rows[:, 2] = user, touched[:, PRODUCT], touched[:, BEHAVIOR_BITS]
        users, products, bits = pairs[:count].T
        return Interactions(
            users=len(self.id_rows),
            items=len(self.slots),
            behaviors=len(self.modelled),
            timed=self.snapshot.timed,
            event_users=log.users,
            event_items=self.row_of[log.slots],
            event_behaviors=np.searchsorted(self.modelled, log.codes).astype(np.int8),
            event_moments=log.moments.copy(),
            pair_users=users.copy(),
            pair_items=self.row_of[products],
            pair_bits=self._modelled_bits(bits),
            id_rows=self.id_rows,
        )

    def held_out(self, split: Split) -> HeldOut:
        """A split's purchases, placed among its known events."""
        cuts = split.queries.cuts
        return HeldOut(
            split.queries.users, self.row_of[self.snapshot.log.slots[cuts]], np.cumsum(split.known)[cuts]
        )

    def _modelled_bits(self, bits: Array) -> Array:
        packed = np.zeros(len(bits), np.int32)
        for axis, code in enumerate(self.modelled.tolist()):
            packed |= (bits >> code & 1) << axis
        return packed
