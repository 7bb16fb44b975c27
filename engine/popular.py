"""What is trending, overall and within each brand and category, without scanning the catalogue each time."""

import numpy as np

from engine.arrays import NO_SLOTS, Array, Floats, Slots, admit, best, kernel
from engine.catalogue import Catalogue
from engine.events import SECOND
from engine.labels import LabelTable
from engine.trends import Trends, lasting_weights
from engine.vocabulary import Vocabulary

POOL = 320
STAPLES = 80
TRENDING_PER_LABEL = 24
NEWEST_PER_LABEL = 6
# The catalogue is scanned again after this long, or this many events, for each 100,000 items.
RESCAN_AFTER = 2 * SECOND
RESCAN_EVENTS = 4096
# Where requests are far apart, as in a training's replay, each would pay for a scan of a large catalogue.
REQUESTS_SHARING_A_SCAN = 20
NO_SHARE = 1e-9


class Popular:
    """A pool of the last scan's leaders and all that was touched or changed since, so news shows at once."""

    def __init__(self, vocabulary: Vocabulary, catalogue: Catalogue, trends: Trends) -> None:
        self._vocabulary, self._catalogue, self._trends = vocabulary, catalogue, trends
        self._touched: list[Slots] = []
        self._events_since_scan = self._requests_since_scan = 0
        self._scanned_at = self._clock = -1
        self._changes_seen = 0
        self.scales = self.weights = np.zeros(0)
        self.leaders = NO_SLOTS
        # Those of the leaders that have done best over weeks, whatever happened today.
        self.staples = NO_SLOTS
        self.trending_by_label = self.newest_by_label = np.zeros((0, 0), np.int32)

    def touch(self, products: Slots) -> None:
        self._events_since_scan += len(products)
        if self._events_since_scan <= self._size * RESCAN_EVENTS:
            self._touched.append(products)

    def update(self, at: int, marks: Slots) -> None:
        """Bring everything up to a moment."""
        clock, relisted = self._trends.clock(at), self._catalogue.relisted
        moved = self._events_since_scan or clock != self._clock or relisted
        self._requests_since_scan += 1
        due = relisted is None or (moved and self._is_stale(at))
        changed = relisted[self._changes_seen :] if relisted else []
        if not (due or changed or self._touched or clock != self._clock):
            return
        self._clock = clock
        self.scales, self.weights = self._trends.measures(clock)
        offered = self._catalogue.offer().products
        if due:
            self._choose(np.flatnonzero(offered).astype(np.int32), newest=relisted != [])
            self._scanned_at, self._events_since_scan, self._requests_since_scan = at, 0, 0
            self._catalogue.relisted, self._changes_seen = [], 0
        elif changed:
            tables = self.trending_by_label.ravel(), self.newest_by_label.ravel()
            pool = np.concatenate((self.leaders, *tables, *self._touched, changed), dtype=np.int32)
            self._choose(admit(pool, offered, NO_SLOTS, marks), newest=True)
            self._changes_seen += len(changed)
        else:
            pool = admit(np.concatenate((self.leaders, *self._touched)), offered, NO_SLOTS, marks)
            self.leaders = pool.take(best(self._shares(pool), POOL))
        lasting = _shares(
            self._trends.by_product, lasting_weights(self.weights), self._vocabulary.keys, self.leaders
        )
        self.staples = self.leaders.take(best(lasting, STAPLES))
        self._touched.clear()

    def scores(self, products: Slots) -> Floats:
        """The logarithm of each product's share."""
        return np.log(self._shares(products)).astype(np.float32)

    def top(self, products: Slots, count: int) -> Slots:
        """The most popular of some products, best first."""
        shares = self._shares(products)
        return products[best(shares, count) if count <= POOL * 4 else np.argsort(-shares)[:count]]

    @property
    def _size(self) -> int:
        return 1 + len(self._vocabulary.ids) // 100_000

    def _is_stale(self, at: int) -> bool:
        size = self._size
        return self._events_since_scan > size * RESCAN_EVENTS or (
            abs(at - self._scanned_at) >= size * RESCAN_AFTER
            and self._requests_since_scan > (size - 1) * REQUESTS_SHARING_A_SCAN
        )

    def _shares(self, products: Slots) -> Array:
        return _shares(self._trends.by_product, self.weights, self._vocabulary.keys, products)

    def _choose(self, products: Slots, newest: bool) -> None:
        shares, labels = self._shares(products), self._catalogue.labels
        self.leaders = products[best(shares, POOL)]
        self.trending_by_label = _best_by_label(
            labels.table, len(labels), products, shares, TRENDING_PER_LABEL
        )
        if newest:
            novelty = (
                self._catalogue.listed_at[products] // SECOND + self._vocabulary.keys[products] / 2.0**63
            )
            self.newest_by_label = _best_by_label(
                labels.table, len(labels), products, novelty, NEWEST_PER_LABEL
            )


@kernel
def _shares(sums: Array, weights: Array, keys: Array, products: Slots) -> Array:
    shares = np.empty(len(products))
    for position, product in enumerate(products):
        share = 0.0
        for column in range(len(weights)):
            share += sums[product, column] * weights[column]
        # The key orders equal shares alike on every worker.
        shares[position] = max(share, 0.0) + NO_SHARE * (1 + keys[product] / 2.0**63)
    return shares


@kernel
def _best_by_label(labels: LabelTable, count: int, products: Slots, scores: Array, each: int) -> Slots:
    """[labels, each]: the best products with each brand or category, padded with -1."""
    chosen, held = np.full((count, each), -1, np.int32), np.full((count, each), -1.0)
    for position, product in enumerate(products):
        for label in labels.codes[labels.spans[product, 0] : labels.spans[product, 1]]:
            if label <= 0 or scores[position] <= held[label, -1]:
                continue
            place = each - 1
            while place > 0 and held[label, place - 1] < scores[position]:
                held[label, place], chosen[label, place] = held[label, place - 1], chosen[label, place - 1]
                place -= 1
            held[label, place], chosen[label, place] = scores[position], product
    return chosen
