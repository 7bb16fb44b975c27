"""What the models learn from, as arrays. Users, items and behaviors are numbered from 0."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from engine.arrays import Array


@dataclass(frozen=True)
class Interactions:
    """Events in each user's order, and the distinct (user, item) pairs of the graph.

    Both are sorted by user. Bit k of `pair_bits` is set if the pair had behavior k; the last is the target.
    """

    users: int
    items: int
    behaviors: int
    timed: bool
    event_users: Array
    event_items: Array
    event_behaviors: Array
    event_moments: Array
    pair_users: Array
    pair_items: Array
    pair_bits: Array
    # Each user's row of id embeddings. Row 0 is for everyone who has none.
    id_rows: Array

    @cached_property
    def event_starts(self) -> Array:
        """[users + 1]: where each user's events begin."""
        return np.searchsorted(self.event_users, np.arange(self.users + 1))

    @cached_property
    def pair_starts(self) -> Array:
        return np.searchsorted(self.pair_users, np.arange(self.users + 1))

    @cached_property
    def item_degrees(self) -> Array:
        return np.bincount(self.pair_items, minlength=self.items)

    def having(self, behavior: int) -> Array:
        """Which pairs had a behavior."""
        mask: Array = (self.pair_bits >> behavior & 1).astype(bool)
        return mask

    def matrix(self, pairs: Array | slice = slice(None)) -> scipy.sparse.csr_array:
        """[users, items], with a 1 for each of some pairs."""
        users, items = self.pair_users[pairs], self.pair_items[pairs]
        ones = np.ones(len(users), np.float32)
        return scipy.sparse.csr_array((ones, (users, items)), shape=(self.users, self.items))


@dataclass(frozen=True)
class HeldOut:
    """Purchases kept out of the interactions, to stop training by. `cuts` index the event that came next."""

    users: Array
    items: Array
    cuts: Array


def set_counts(nodes: Array, bits: Array, count: int, behaviors: int) -> Array:
    """[count, 2**behaviors]: how many of each node's pairs have each set of behaviors."""
    cells = nodes.astype(np.int64) << behaviors | bits
    return np.bincount(cells, minlength=count << behaviors).reshape(count, -1)
