"""`auto`: gathers candidates from every source, describes them, and has the ranker score them."""

from collections import OrderedDict
from itertools import count
from typing import NamedTuple

import numpy as np

from engine import features
from engine.arrays import NO_SLOTS, Array, Floats, Slots, admit, best, first_new, kernel, locate
from engine.events import ABSENT_CODE
from engine.history import BEHAVIOR_BITS, MODEL_ITEMS, PRODUCT, Summary
from engine.labels import leanings
from engine.paths import path_weights
from engine.reasons import Reasons, explain
from engine.selection import Ranked, Selection
from engine.shop import Shop
from engine.shopper import Shopper
from engine.shortlist import NO_OPINIONS, Appraiser, Opinions, Shortlist
from engine.trained import Trained

FROM_HISTORY = 150
FROM_TRENDS = 40
# A shopper with little history has few other candidates, so trends give more.
LEAST_CANDIDATES = 150
FROM_LABELS = 4
# Up to this many eligible products are all ranked; beyond it, the models choose among them.
RANKED_WHOLE = 200
SCORED_WHOLE = 4000
REMEMBERED_APPRAISERS = 16
LONGEST_SHORTLIST = 400

_serials = count()


class Described(NamedTuple):
    """Candidates, the logarithms of their features, their scores by the plain rule, and their reasons."""

    slots: Slots
    logs: Floats
    plain: Floats
    reasons: Reasons


def behavior_paths(summary: Summary, behaviors: int) -> Floats:
    """A shopper's transition strengths over all the shop's behaviors: [K, K]."""
    set_counts = np.bincount(summary.touched[:MODEL_ITEMS, BEHAVIOR_BITS], minlength=1 << behaviors)
    weights: Floats = path_weights(set_counts[None])[0]
    return weights


class Ranking:
    """Without a model it has the shopper's own items, labels and trends, and the plain rule scores them."""

    def __init__(self, shop: Shop, trained: Trained | None) -> None:
        self._shop, self._trained = shop, trained
        self._serial = next(_serials)
        self._view = shop.behaviors.codes.get("view", ABSENT_CODE)
        self._ranker = trained.bundle.networks.get("ranker") if trained else None
        self._appraisers: OrderedDict[int, tuple[Shortlist, Appraiser]] = OrderedDict()

    def rank(self, selection: Selection, slots: Slots | None = None) -> Ranked:
        """Score the given products, or the best candidates for the selection's shopper."""
        slots, logs, plain, reasons = self.describe(selection, slots)
        if self._ranker and len(slots):
            return Ranked(slots, self._ranker(logs=logs)[0][:, 0] + plain, reasons)
        return Ranked(slots, plain, reasons)

    def describe(self, selection: Selection, slots: Slots | None = None) -> Described:
        """The ranker's rows, in training as in serving."""
        shop, touched, at = self._shop, selection.summary.touched, selection.at
        labels, own = shop.catalogue.labels, touched[:, PRODUCT].astype(np.int32)
        shortlist = self._shortlist(selection) if self._trained else None
        leaned_to = leanings(labels.table, touched, len(labels), shop.label_shares)
        try:
            keep = len(slots) <= FROM_TRENDS if slots is not None else not selection.rules.filter
            if slots is None:
                slots = self._candidates(selection, own, shortlist, leaned_to)
            ranks = locate(slots, own, shop.marks)[0]
            into_target = behavior_paths(selection.summary, len(shop.behaviors))[-1]
            rows = features.describe_history(
                features.describe_shopper(touched, at, into_target), touched, ranks, at
            )
            features.add_trends(
                rows, slots, shop.trends.by_product, shop.popular.scales, shop.popular.weights
            )
            if shop.catalogue.has_items:
                features.add_catalogue(
                    rows, slots, labels.table, shop.label_shares, shop.catalogue.price, touched
                )
        finally:
            shop.label_shares[leaned_to] = 0
        opinions, places = NO_OPINIONS, np.zeros(len(slots), np.int32)
        if self._trained and shortlist:
            opinions, places = self._opinions(selection, shortlist, slots, keep)
            features.add_opinions(
                rows, opinions, places, self._trained.arrays["item_facts"], self._trained.rows(slots)
            )
        features.add_plain_rule(rows, touched, ranks)
        retrieved = shortlist.retrieved if shortlist else 0
        reasons = explain(rows, touched, ranks, opinions, places, retrieved, self._view)
        plain = rows[:, features.PLAIN].copy()
        features.take_logs(rows)
        return Described(slots, rows, plain, reasons)

    def appraiser(self, selection: Selection) -> Appraiser:
        """The models' view of the selection's shopper. It is large, so only the last few are kept."""
        assert self._trained
        shortlist = self._shortlist(selection)
        if id(shortlist) not in self._appraisers:
            self._remember(shortlist, Appraiser(self._trained, selection.shopper, selection.summary))
        return self._appraisers[id(shortlist)][1]

    def remembers(self, shopper: Shopper) -> bool:
        """Whether the shopper's shortlist is this model's, and still good."""
        return shopper.shortlist is not None and shopper.shortlist.stamp == self._stamp

    @property
    def _stamp(self) -> tuple[int, int]:
        return self._serial, self._shop.catalogue.grouping_revision

    def _shortlist(self, selection: Selection) -> Shortlist:
        assert self._trained
        shopper = selection.shopper
        if shopper.shortlist is None or not self.remembers(shopper):
            appraiser = Appraiser(self._trained, shopper, selection.summary)
            shopper.shortlist = appraiser.shortlist(self._stamp)
            self._remember(shopper.shortlist, appraiser)
        return shopper.shortlist

    def _remember(self, shortlist: Shortlist, appraiser: Appraiser) -> None:
        # The entry holds the shortlist, so that its id cannot be used again meanwhile.
        self._appraisers[id(shortlist)] = shortlist, appraiser
        if len(self._appraisers) > REMEMBERED_APPRAISERS:
            self._appraisers.popitem(last=False)

    def _candidates(
        self, selection: Selection, own: Slots, shortlist: Shortlist | None, leaned_to: Slots
    ) -> Slots:
        shop, rules, popular = self._shop, selection.rules, self._shop.popular
        sources = [own[:FROM_HISTORY], shortlist.slots[: shortlist.retrieved] if shortlist else NO_SLOTS]
        trending = max(FROM_TRENDS, LEAST_CANDIDATES - len(sources[1]))
        sources.append(first_new(popular.leaders, own, trending, shop.marks))
        if len(leaned_to):
            sources.append(
                _by_label(leaned_to, shop.label_shares, popular.trending_by_label, popular.newest_by_label)
            )
        if rules.boosts:
            sources.append(selection.boosted())
        slots = selection.admit(np.concatenate(sources))
        narrowed = rules.filter or rules.max_per_brand or rules.max_per_category
        if narrowed or len(slots) < 2 * rules.k:
            slots = selection.admit(np.concatenate((slots, self._wider(selection))))
        return slots

    def _wider(self, selection: Selection) -> Slots:
        """More candidates, where the rules left few of the usual ones."""
        listing, depth = selection.offer.listing, selection.depth
        if listing is not None and len(listing) <= RANKED_WHOLE:
            return listing
        popular = selection.popular(max(selection.rules.k, FROM_TRENDS))
        if not self._trained or not len(selection.summary.touched):
            return popular
        taste = self.appraiser(selection).taste
        if listing is not None and len(listing) <= SCORED_WHOLE:
            nearest = selection.admit(listing)
            nearest = nearest[
                best(self._trained.dbmr_scores(taste, nearest), 2 * selection.rules.k + FROM_TRENDS)
            ]
        else:
            nearest = selection.admit(self._trained.nearest("dbmr_items", taste.dbmr, depth + RANKED_WHOLE))
        return np.concatenate((popular, nearest))

    def _opinions(
        self, selection: Selection, shortlist: Shortlist, slots: Slots, keep: bool
    ) -> tuple[Opinions, Slots]:
        """The opinions, and each slot's place among them. Only those not yet known are worked out."""
        marks, known = self._shop.marks, len(shortlist.opinions)
        places, absent = locate(slots, shortlist.slots[:known], marks)
        if not absent:
            return (shortlist.opinions if known else NO_OPINIONS), places
        held = np.concatenate(
            (shortlist.slots, admit(slots, selection.offer.products, shortlist.slots, marks))
        )
        opinions = np.concatenate(
            (shortlist.opinions, self.appraiser(selection).opinions(held[known:], shortlist.yardsticks))
        )
        kept = len(held) if keep and len(held) <= LONGEST_SHORTLIST else shortlist.retrieved
        if keep or not known:
            shortlist.slots, shortlist.opinions = held[:kept].copy(), opinions[:kept].copy()
        return opinions, locate(slots, held, marks)[0]


@kernel
def _by_label(leaned_to: Slots, shares: Floats, trending: Array, newest: Array) -> Slots:
    """The leaders and the newest items of the brands and categories that the shopper leans to most."""
    leaning = np.empty(len(leaned_to), np.float32)
    for position, label in enumerate(leaned_to):
        leaning[position] = shares[label, 0] + shares[label, 1]
    slots, total = np.empty(FROM_LABELS * (trending.shape[1] + newest.shape[1]), np.int32), 0
    for place, position in enumerate(best(leaning, FROM_LABELS)):
        for table in (trending, newest):
            for slot in table[leaned_to[position], : table.shape[1] // (1 + place // 2)]:
                slots[total] = slot
                total += 1
    return slots[:total]
