"""Shelves about items rather than a shopper: similar, and bought together."""

from typing import NamedTuple

import numpy as np

from engine import features, reasons
from engine.arrays import Array, Floats, Slots, best, dots, locate
from engine.covisitation import BOUGHT_ALL, CHANNELS, NEARBY_ALL, SHARED_ALL
from engine.history import BEHAVIOR_BITS, COUNTS, PRODUCT, VARIANT
from engine.labels import leanings
from engine.selection import Ranked, Selection
from engine.trained import Trained

FROM_EACH_SOURCE = 40
ALIKE = 0.5


class Blend(NamedTuple):
    """How much each kind of evidence counts."""

    nearby: float
    shared: float
    bought: float
    embedding: float
    text: float
    labels: float
    popularity: float


SIMILAR = Blend(nearby=6, shared=6, bought=0, embedding=1.5, text=1.5, labels=1, popularity=0.15)
BOUGHT_TOGETHER = Blend(nearby=4, shared=36, bought=300, embedding=0.7, text=0.5, labels=0, popularity=0.7)


def rank_related(selection: Selection, trained: Trained | None, anchors: Slots, blend: Blend) -> Ranked:
    """Products that go with the anchors, which are items that the shop knows."""
    shop, wanted = selection.shop, selection.depth + FROM_EACH_SOURCE
    catalogue, popular, labels = shop.catalogue, shop.popular, shop.catalogue.labels
    basket = np.zeros((len(anchors), COUNTS + 2 * len(shop.behaviors)), np.int64)
    basket[:, PRODUCT], basket[:, VARIANT], basket[:, BEHAVIOR_BITS] = (
        catalogue.product_of[anchors],
        anchors,
        1,
    )
    with leanings(labels, basket, shop.label_shares) as leaned_to:
        sources = [popular.leaders[: selection.rules.k], popular.trending_by_label[leaned_to[:4]].ravel()]
        sources.append(popular.newest_by_label[leaned_to[:4]].ravel())
        evidence = _Evidence(trained, basket, blend) if trained else None
        if evidence:
            sources += evidence.candidates(wanted)
        if selection.rules.filter:
            sources.append(selection.popular(wanted))
        if selection.rules.boosts:
            sources.append(selection.boosted())
        slots = selection.admit(np.concatenate(sources))
        rows = np.zeros((len(slots), features.FIRST_OPINION), np.float32)
        features.add_catalogue(rows, slots, labels.table, shop.label_shares, catalogue.price, basket)
    _, popularity, why = selection.by_popularity(slots)
    category, brand = rows[:, features.CATEGORY_ALL], rows[:, features.BRAND_ALL]
    scores = blend.popularity * np.maximum(popularity, -12) + blend.labels * (category + brand / 2) / 20
    why[brand > 0, 0], why[category > 0, 0] = reasons.SAME_BRAND, reasons.SAME_CATEGORY
    if evidence:
        scores += evidence.scores(slots, why)
    return Ranked(slots, scores.astype(np.float32), why)


class _Evidence:
    """What the bundle knows of a basket."""

    def __init__(self, trained: Trained, basket: Array, blend: Blend) -> None:
        self._trained, self._basket, self._blend = trained, basket, blend
        arrays, rows = trained.arrays, trained.rows(basket[:, PRODUCT])
        self._spread = trained.spread(basket, rows)
        weights = np.zeros(CHANNELS, np.float32)
        weights[NEARBY_ALL], weights[SHARED_ALL] = blend.nearby, blend.shared
        # Squared: a faint link between purchases is mostly chance, and a strong one outweighs all else.
        together = blend.bought * self._spread.channels[:, BOUGHT_ALL] ** 2
        self._links = 2 * np.sqrt(self._spread.channels @ weights + together)
        known = rows[rows >= 0]
        tables = [table for table in ("dnclr_items", "text_items") if table in arrays and len(known)]
        self._centres = {table: arrays[table][known].mean(axis=0) for table in tables}

    def candidates(self, count: int) -> list[Slots]:
        trained = self._trained
        linked = trained.products(self._spread.rows[best(self._links, count)])
        sources = [linked]
        # Links are the better evidence. The indexes are for items that have few.
        if len(linked) < count:
            searched = [table for table in self._centres if table in trained.bundle.indexes]
            sources += [trained.nearest(table, self._centres[table], count // 2) for table in searched]
        return sources

    def scores(self, slots: Slots, why: reasons.Reasons) -> Floats:
        """Each candidate's evidence. Replaces the reasons of those that have some."""
        trained, rows = self._trained, self._trained.rows(slots)
        scores = np.zeros(len(slots), np.float32)
        for table, centre in self._centres.items():
            likeness = dots(trained.arrays[table], rows, centre)
            scores += likeness * (self._blend.text if table == "text_items" else self._blend.embedding)
            if len(self._basket) == 1:
                why[likeness > ALIKE] = reasons.SIMILAR_TO, self._basket[0, VARIANT]
        places = locate(rows, self._spread.rows, trained.shop.marks)
        linked = np.flatnonzero(places >= 0)
        places, sources = places[linked], self._spread.sources[places[linked]]
        scores[linked] += self._links[places]
        bought = sources & 1 if self._blend is BOUGHT_TOGETHER else 0
        why[linked, 0] = np.where(bought, reasons.BOUGHT_WITH, reasons.SIMILAR_TO)
        why[linked, 1] = self._basket[sources >> 1, VARIANT]
        return scores
