"""Draws DNCLR's examples: a user as they were before an event, and pairs to contrast."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array
from engine.events import UNDATED
from engine.history import VERBATIM_EVENTS
from models.interactions import Interactions

# Users are dealt into folds by their number.
FOLDS = 4
ITEM_NEIGHBOURS = 4
PEER_TRIES = 4
# Each eighth of the log counts half as much as the one after it.
HALF_LIFE = 0.125
# In events: one or two on an item say little.
POPULARITY_PRIOR = 2.0


class Context(NamedTuple):
    """Item rows, with -1 for none: neighbours [B, K, S] and sequence [B, T]. Padded steps have behavior K."""

    neighbours: Array
    sequence: Array
    steps: Array


def _freshness(moments: Array) -> Array:
    later = 1 - np.searchsorted(np.sort(moments), moments, "right") / len(moments)
    weights: Array = 0.5 ** (later / HALF_LIFE)
    return weights


class Sampler:
    def __init__(self, data: Interactions, fan_out: int, length: int, random: np.random.Generator) -> None:
        self._data, self._fan_out, self._length, self._random = data, fan_out, length, random
        self._positions = [np.flatnonzero(data.event_behaviors == k) for k in range(data.behaviors)]
        self._matrix = data.matrix()
        self._by_item = self._matrix.T.tocsr()
        self._active = np.flatnonzero(np.diff(data.pair_starts))
        # Drawing behavior k's events with chance lambda_k weights its loss by lambda_k.
        recent = data.event_starts[data.event_users + 1] - np.arange(len(data.event_users)) <= VERBATIM_EVENTS
        weights = recent * (_freshness(data.event_moments) if data.timed else 1.0)
        counts = np.bincount(data.event_behaviors, weights, data.behaviors)
        shares = np.sqrt(counts) * np.where(np.arange(data.behaviors) == data.behaviors - 1, 2, 1)
        self.lambdas = shares / shares.sum()
        chances = weights * (self.lambdas / np.maximum(counts, 1e-9))[data.event_behaviors]
        self._one_event = (chances**2).sum()
        self._cumulative = [np.cumsum(chances * (data.event_users % FOLDS == fold)) for fold in range(FOLDS)]
        cells = data.event_users % FOLDS * data.items + data.event_items
        self.item_chances = np.bincount(cells, chances, FOLDS * data.items).reshape(FOLDS, -1)

    def popularity(self, without: int | None) -> Array:
        """Each item's log popularity, with or without a fold's users."""
        chances = self.item_chances[np.arange(FOLDS) != without].sum(axis=0)
        popularity: Array = np.log1p(chances / (POPULARITY_PRIOR * self._one_event), dtype=np.float32)
        return popularity

    def targets(self, count: int, fold: int) -> tuple[Array, Array]:
        """Events of a fold's users to predict, and for each a cut at or a little before it."""
        cumulative = self._cumulative[fold]
        targets = np.searchsorted(cumulative, self._random.random(count) * cumulative[-1], "right")
        starts = self._data.event_starts[self._data.event_users[targets]]
        return targets, np.maximum(targets + 1 - self._random.geometric(0.6, count), starts)

    def context(self, users: Array, cuts: Array, targets: Array | None = None) -> Context:
        """Each user's events before their cut.

        Without times there is no before: it is any events but the target and stronger ones on its item.
        """
        data = self._data
        starts = data.event_starts[users]
        neighbours = np.full((len(users), data.behaviors, self._fan_out), -1)
        for behavior, positions in enumerate(self._positions):
            if not len(positions):
                continue
            first = np.searchsorted(positions, starts)[:, None]
            end = np.searchsorted(positions, cuts if data.timed else data.event_starts[users + 1])[:, None]
            back = np.arange(self._fan_out, 0, -1)
            places = end - back
            if not data.timed and targets is not None:
                size = np.maximum(end - first, 1)
                places = np.where(
                    back <= end - first, first + (self._random.integers(size) + back) % size, -1
                )
            items = np.where(places >= first, data.event_items[positions[places.clip(0)]], -1)
            if not data.timed and targets is not None:
                reveals = (data.event_behaviors[targets] <= behavior)[:, None]
                items[reveals & (items == data.event_items[targets, None])] = -1
            neighbours[:, behavior] = items
        places = cuts[:, None] - np.arange(self._length, 0, -1)
        held = (places >= starts[:, None]) & (data.event_moments[places.clip(0)] != UNDATED)
        sequence = np.where(held, data.event_items[places.clip(0)], -1)
        return Context(
            neighbours, sequence, np.where(held, data.event_behaviors[places.clip(0)], data.behaviors)
        )

    def item_neighbours(self) -> Array:
        """[items, K, S]: the id rows of a few users of each item under each behavior, 0 for none."""
        data = self._data
        table = np.zeros((data.items, data.behaviors, ITEM_NEIGHBOURS), np.int64)
        for behavior in range(data.behaviors):
            pairs = self._random.permutation(
                np.flatnonzero(data.having(behavior) & (data.id_rows[data.pair_users] > 0))
            )
            pairs = pairs[np.argsort(data.pair_items[pairs], kind="stable")]
            items = data.pair_items[pairs]
            places = np.arange(len(pairs)) - np.searchsorted(items, items)
            kept = places < ITEM_NEIGHBOURS
            table[items[kept], behavior, places[kept]] = data.id_rows[data.pair_users[pairs[kept]]]
        return table

    def users(self, count: int) -> Array:
        return self._random.choice(self._active, count)

    def peers(self, users: Array) -> tuple[Array, Array, Array]:
        """For each user: the most Jaccard-similar of a few, a disjoint one, and whether both exist."""
        repeated = np.repeat(users, PEER_TRIES)
        items = self._data.pair_items[self._within(self._data.pair_starts, repeated)]
        tried = self._by_item.indices[self._within(self._by_item.indptr, items)]
        similarities = (self.jaccard(repeated, tried) * (tried != repeated)).reshape(-1, PEER_TRIES)
        similar = tried.reshape(-1, PEER_TRIES)[np.arange(len(users)), similarities.argmax(1)]
        others = self.users(len(users))
        return similar, others, (similarities.max(1) > 0) & (self.jaccard(users, others) == 0)

    def jaccard(self, users: Array, others: Array) -> Array:
        sizes = self._matrix.indptr
        shared = (self._matrix[users] * self._matrix[others]).sum(axis=1)
        similarity: Array = shared / (
            sizes[users + 1] - sizes[users] + sizes[others + 1] - sizes[others] - shared
        )
        return similarity

    def by_priority(self, users: Array) -> tuple[Array, Array, Array]:
        """The highest and the lowest of a few of each user's items, and whether their levels differ.

        The weakest behavior is a level, the target is a level, and all between share one.
        """
        data = self._data
        pairs = self._within(data.pair_starts, np.repeat(users, 8)).reshape(-1, 8)
        levels = (data.pair_bits[pairs] > 1).astype(int) + (data.pair_bits[pairs] >> data.behaviors - 1)
        high, low = (pairs[np.arange(len(users)), place] for place in (levels.argmax(1), levels.argmin(1)))
        return data.pair_items[high], data.pair_items[low], levels.max(1) > levels.min(1)

    def by_recency(self, users: Array) -> tuple[Array, Array, Array]:
        """One of each user's last T items, an older one, and whether they have both."""
        data, length = self._data, max(self._length, 1)
        starts, ends = data.event_starts[users], data.event_starts[users + 1]
        recent = ends - 1 - self._random.integers(np.minimum(ends - starts, length))
        older = starts + self._random.integers(np.maximum(ends - starts - length, 1))
        return (
            data.event_items[recent],
            data.event_items[older],
            (ends - starts > length) & (self._length > 0),
        )

    def _within(self, starts: Array, groups: Array) -> Array:
        """A random position inside each group."""
        return self._random.integers(starts[groups], starts[groups + 1])
