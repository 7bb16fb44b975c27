"""`auto`: gathers candidates from every source, describes them, and has the ranker score them."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from engine import features
from engine.appraiser import Appraiser
from engine.arrays import NO_SLOTS, Array, Floats, Slots, best, first_new, kernel, locate
from engine.events import ABSENT_CODE
from engine.history import PRODUCT
from engine.labels import leanings
from engine.reasons import Reasons, explain
from engine.selection import Ranked, Selection
from engine.shop import Shop
from engine.shopper import Shopper
from engine.shortlist import NO_OPINIONS
from engine.trained import Trained

FROM_HISTORY = 150
FROM_TRENDS = 40
FROM_LABELS = 4
# Up to this many eligible products are all ranked; beyond it, the models choose among them.
RANKED_WHOLE = 200
SCORED_WHOLE = 4000
# Opinions of a list this short, such as past purchases, are kept with the shopper.
FEW_NAMED = 40

_NO_LEANINGS = nullcontext(NO_SLOTS)


class Quotas(NamedTuple):
    """How many candidates popularity alone supplies."""

    trending: int
    staples: int
    # Where the models find fewer than this, as for a shopper with little history, trends give more.
    least: int


GENEROUS, SPARING = Quotas(FROM_TRENDS, 40, 150), Quotas(10, 0, 100)


class Described(NamedTuple):
    """Candidates, the logarithms of their features, their scores by the plain rule, and their reasons."""

    slots: Slots
    logs: Floats
    plain: Floats
    reasons: Reasons
    # What the models proposed.
    found: Slots


class Ranking:
    """Without a model it has the shopper's own items, labels and trends, and the plain rule scores them."""

    def __init__(self, shop: Shop, trained: Trained | None) -> None:
        self._shop, self._trained = shop, trained
        self._view = shop.behaviors.codes.get("view", ABSENT_CODE)
        self._ranker = trained.bundle.networks.get("ranker") if trained else None
        self._quotas = SPARING if trained and not trained.bundle.manifest.popularity_pays else GENEROUS
        # The models think the same of everyone who has no history, so they are asked once.
        self._newcomer = Shopper(shop, None)

    def rank(self, selection: Selection, slots: Slots | None = None) -> Ranked:
        """Score the given products, or the best candidates for the selection's shopper."""
        slots, logs, plain, reasons, _ = self.describe(selection, slots)
        if self._ranker and len(slots):
            return Ranked(slots, self._ranker(logs=logs)[0][:, 0] + plain, reasons)
        return Ranked(slots, plain, reasons)

    def describe(self, selection: Selection, slots: Slots | None = None) -> Described:
        """The ranker's rows, in training as in serving."""
        shop, trained, summary = self._shop, self._trained, selection.summary
        labels, touched = shop.catalogue.labels, summary.touched
        own, shopper = (
            touched[:, PRODUCT].astype(np.int32),
            selection.shopper if len(summary.events) else self._newcomer,
        )
        appraiser = Appraiser(trained, shopper, summary) if trained else None
        found = appraiser.shortlist.slots[: appraiser.shortlist.retrieved] if appraiser else NO_SLOTS
        keep = not selection.rules.filter if slots is None else len(slots) <= FEW_NAMED
        catalogued = shop.catalogue.has_items
        with leanings(labels, touched, shop.label_shares) if catalogued else _NO_LEANINGS as leaned_to:
            if slots is None:
                slots = self._candidates(selection, own, found, appraiser, leaned_to)
            ranks = locate(slots, own, shop.marks)
            rows = features.describe_history(touched, ranks, selection.at)
            if catalogued:
                features.add_catalogue(
                    rows, slots, labels.table, shop.label_shares, shop.catalogue.price, touched
                )
        features.add_trends(rows, slots, shop.trends.by_product, shop.popular.scales, shop.popular.weights)
        opinions, places = NO_OPINIONS, NO_SLOTS
        if trained and appraiser:
            opinions, places = appraiser.opinions(slots, keep)
            features.add_opinions(rows, opinions, places, trained.arrays["item_facts"], trained.rows(slots))
        features.add_plain_rule(rows, touched, ranks)
        reasons = explain(rows, touched, ranks, opinions, places, len(found), self._view)
        plain = rows[:, features.PLAIN].copy()
        features.take_logs(rows)
        return Described(slots, rows, plain, reasons, found)

    def _candidates(
        self, selection: Selection, own: Slots, found: Slots, appraiser: Appraiser | None, leaned_to: Slots
    ) -> Slots:
        shop, rules, popular, quotas = self._shop, selection.rules, self._shop.popular, self._quotas
        trending = max(quotas.trending, quotas.least - len(found))
        sources = [own[:FROM_HISTORY], found, first_new(popular.leaders, own, trending, shop.marks)]
        if quotas.staples:
            sources.append(first_new(popular.staples, own, quotas.staples, shop.marks))
        if len(leaned_to):
            sources.append(
                _by_label(leaned_to, shop.label_shares, popular.trending_by_label, popular.newest_by_label)
            )
        if rules.boosts:
            sources.append(selection.boosted())
        slots = selection.admit(np.concatenate(sources))
        narrowed = rules.filter or rules.max_per_brand or rules.max_per_category
        if narrowed or len(slots) < 2 * rules.k:
            slots = selection.admit(np.concatenate((slots, self._wider(selection, appraiser))))
        return slots

    def _wider(self, selection: Selection, appraiser: Appraiser | None) -> Slots:
        """More candidates, where the rules left few of the usual ones."""
        listing, depth = selection.offer.listing, selection.depth
        if listing is not None and len(listing) <= RANKED_WHOLE:
            return listing
        popular = selection.popular(max(selection.rules.k, FROM_TRENDS))
        if not (self._trained and appraiser and len(selection.summary.touched)):
            return popular
        taste = appraiser.taste
        if listing is not None and len(listing) <= SCORED_WHOLE:
            nearest = selection.admit(listing)
            nearest = nearest[
                best(self._trained.dbmr_scores(taste, nearest), 2 * selection.rules.k + FROM_TRENDS)
            ]
        else:
            nearest = selection.admit(self._trained.nearest("dbmr_items", taste.dbmr, depth + RANKED_WHOLE))
        return np.concatenate((popular, nearest))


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
