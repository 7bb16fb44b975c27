"""One request's rules, applied to any shelf's candidates."""

from math import log
from typing import Any, NamedTuple

import numpy as np

from engine import reasons
from engine.arrays import NO_SLOTS, Array, Floats, Slots, admit, best, kernel
from engine.cursor import Served
from engine.events import now
from engine.history import BEHAVIOR_BITS, IN_CART, PRODUCT, VARIANT
from engine.labels import LabelTable
from engine.reasons import REASONS, Reasons
from engine.rules import Rules, Shelf
from engine.shop import Shop
from engine.shopper import Shopper
from engine.trends import TOTALS
from engine.vocabulary import stable_key

UNLIMITED = 1 << 30


class Ranked(NamedTuple):
    """Distinct products with their scores and reasons."""

    slots: Slots
    scores: Floats
    reasons: Reasons

    def take(self, positions: Array) -> "Ranked":
        return Ranked(
            self.slots.take(positions), self.scores.take(positions), self.reasons.take(positions, 0)
        )

    def followed_by(self, others: "Ranked") -> "Ranked":
        """Both, with the others' scores moved below these."""
        scores = others.scores
        if len(self.scores) and len(scores):
            scores = scores - max(0, scores.max() - self.scores.min() + 1)
        return Ranked(
            np.concatenate((self.slots, others.slots)),
            np.concatenate((self.scores, scores)),
            np.concatenate((self.reasons, others.reasons)),
        )


NOTHING = Ranked(NO_SLOTS, np.empty(0, np.float32), np.empty((0, 2), np.int32))


class Selection:
    """Knows what this request may show, and turns scored candidates into its shelf."""

    def __init__(self, shop: Shop, shopper: Shopper, rules: Rules, also_blocked: Slots = NO_SLOTS) -> None:
        self.shop, self.shopper, self.rules = shop, shopper, rules
        self.at = shop.trends.present(now() if rules.at is None else rules.at)
        self.summary = shopper.summary()
        shop.update(self.at)
        self.offer = shop.catalogue.offer(rules.filter)
        self._served = Served(rules.cursor)
        # Which variant to show of a product, where the request named one.
        self._named: dict[int, int] = {}
        self.blocked = _excluded(self.summary.seen, EXCLUSIONS[rules.exclude], shop.behaviors.target)
        if rules.excluded_ids or len(also_blocked):
            excluded = shop.catalogue.product_of[shop.vocabulary.find(rules.excluded_ids)]
            self.blocked = np.concatenate((self.blocked, excluded, also_blocked))

    @property
    def depth(self) -> int:
        """How far down a ranking this page ends."""
        return self.rules.k + len(self._served)

    def admit(self, slots: Slots) -> Slots:
        """The distinct products that may be shown."""
        slots = admit(slots, self.offer.products, self.blocked, self.shop.marks)
        return slots[~self._served.holds(self.shop.vocabulary.keys[slots])] if self.rules.cursor else slots

    def named(self, item_ids: tuple[str, ...] | list[str]) -> Slots:
        """The products of those ids that may be shown. A variant is shown as it was named."""
        catalogue, slots = self.shop.catalogue, self.shop.vocabulary.find(item_ids)
        products = catalogue.product_of[slots]
        fitting = self.offer.items[slots] | (products == slots)
        if catalogue.variants:
            self._named |= zip(products[fitting][::-1].tolist(), slots[fitting][::-1].tolist(), strict=True)
        return self.admit(products[fitting])

    def boosted(self) -> Slots:
        """Candidates that the boosts ask for, so that they are there to be lifted."""
        raised = [label for label, factor in self.rules.boosts if factor > 1]
        labelled = self.everything()
        labelled = labelled[self.shop.catalogue.labels.matching(raised, labelled)]
        by_id = self.named([value for field, value in raised if field == "item"])
        return np.concatenate((by_id, self.shop.popular.top(labelled, self.depth)))

    def everything(self) -> Slots:
        listing = self.offer.listing
        return self.admit(
            np.flatnonzero(self.offer.products).astype(np.int32) if listing is None else listing
        )

    def popular(self, count: int) -> Slots:
        """The most popular products that may be shown. All are scanned only if the leaders fall short."""
        leaders = self.admit(self.shop.popular.leaders)
        return leaders[:count] if len(leaders) >= count else self.shop.popular.top(self.everything(), count)

    def by_popularity(self, slots: Slots) -> Ranked:
        why = reasons.same_reason(len(slots), reasons.TRENDING)
        why[self.shop.trends.by_product[slots, TOTALS:].sum(axis=1) <= 0, 0] = reasons.CATALOGUE
        return Ranked(slots, self.shop.popular.scores(slots), why)

    def shelf(self, ranked: Ranked, *, fill: bool = True, unranked: tuple[str, ...] = ()) -> Shelf:
        """Boost, pin, cap and cut admitted candidates. With `fill`, trending makes up what is missing."""
        rules, k = self.rules, self.rules.k
        capped = bool(rules.max_per_brand or rules.max_per_category)
        if rules.boosts:
            ranked = self._boost(ranked)
        ranked = ranked.take(best(ranked.scores, len(ranked.slots) if capped else k + len(rules.pinned_ids)))
        if rules.pinned_ids:
            ranked = self._pin(ranked)
        chosen = self._cap(ranked) if capped else ranked
        # The first round usually suffices; caps may need the whole catalogue.
        for count in (4 * k, UNLIMITED)[: 1 + capped] if fill else ():
            if len(chosen.slots) < k:
                more = admit(self.popular(count), self.offer.products, chosen.slots, self.shop.marks)
                chosen = self._cap(chosen.followed_by(self.by_popularity(more)))
        if len(chosen.slots) > k:
            chosen = chosen.take(np.arange(k))
        entries, keys = self._entries(chosen), self.shop.vocabulary.keys.take(chosen.slots)
        if unranked:
            keys = self._append_unranked(entries, keys, unranked)
        return Shelf(entries, self._served.after(keys) if len(entries) == k else None)

    def _boost(self, ranked: Ranked) -> Ranked:
        catalogue, scores, shown = self.shop.catalogue, ranked.scores.copy(), self._shown(ranked.slots)
        for label, factor in self.rules.boosts:
            if label[0] == "item":
                matching = np.isin(ranked.slots, catalogue.product_of[self.shop.vocabulary.find(label[1:])])
            else:
                matching = catalogue.labels.matching([label], shown)
            scores[matching] += log(factor)
        return ranked._replace(scores=scores)

    def _pin(self, ranked: Ranked) -> Ranked:
        slots = self.named(self.rules.pinned_ids)
        top = ranked.scores.max() if len(ranked.scores) else 0
        scores = (top + np.arange(len(slots), 0, -1)).astype(np.float32)
        pinned = Ranked(slots, scores, reasons.same_reason(len(slots), reasons.PINNED))
        return pinned.followed_by(ranked.take(np.flatnonzero(~np.isin(ranked.slots, slots))))

    def _cap(self, ranked: Ranked) -> Ranked:
        rules, labels = self.rules, self.shop.catalogue.labels
        caps = rules.max_per_brand or UNLIMITED, rules.max_per_category or UNLIMITED
        return ranked.take(_within_caps(self._shown(ranked.slots), labels.table, len(labels), *caps, rules.k))

    def _shown(self, products: Slots) -> Slots:
        """The item that stands for each product: the one named, touched, or first by id that may be shown."""
        variants = self.shop.catalogue.variants
        if not variants:
            return products
        preferred = dict(self.summary.touched[:, [PRODUCT, VARIANT]].tolist()) | self._named
        shown, may_show, product_of = products.copy(), self.offer.items, self.shop.catalogue.product_of
        for position, product in enumerate(products.tolist()):
            if product in variants:
                by_id = sorted(variants[product], key=self.shop.vocabulary.ids.__getitem__)
                choices = (preferred.get(product, product), product, *by_id)
                shown[position] = next(
                    slot for slot in choices if may_show[slot] and product_of[slot] == product
                )
        return shown

    def _entries(self, chosen: Ranked) -> list[dict[str, Any]]:
        ids, shown = self.shop.vocabulary.ids, self._shown(chosen.slots).tolist()
        scores = _rounded(chosen.scores).tolist()
        entries: list[dict[str, Any]] = [
            {"item_id": ids[slot], "score": score, "reason": REASONS[reason]}
            if related < 0
            else {
                "item_id": ids[slot],
                "score": score,
                "reason": REASONS[reason],
                "related_item_id": ids[related],
            }
            for slot, score, (reason, related) in zip(shown, scores, chosen.reasons.tolist(), strict=True)
        ]
        if self.rules.include_item:
            for entry, slot in zip(entries, shown, strict=True):
                entry["item"] = self.shop.catalogue.card(slot)
        return entries

    def _append_unranked(
        self, entries: list[dict[str, Any]], keys: Array, item_ids: tuple[str, ...]
    ) -> Array:
        extra = np.array([stable_key(item_id) for item_id in item_ids], np.int64)
        positions = np.flatnonzero(~self._served.holds(extra))[: self.rules.k - len(entries)]
        score = entries[-1]["score"] - 1 if entries else 0.0
        card = {"item": None} if self.rules.include_item else {}
        reason = REASONS[reasons.UNRANKED]
        entries += [
            {"item_id": item_ids[place], "score": score, "reason": reason, **card} for place in positions
        ]
        return np.concatenate((keys, extra[positions]))


BOUGHT, CARTED, SEEN = 1, 2, 4
EXCLUSIONS = {"none": 0, "bought": BOUGHT, "carted": BOUGHT | CARTED, "seen": SEEN}


@kernel
def _rounded(scores: Floats) -> Array:
    return np.rint(scores.astype(np.float64) * 1e4) / 1e4


@kernel
def _excluded(seen: Array, exclusions: int, target: int) -> Slots:
    products, count = np.empty(len(seen), np.int32), 0
    for own in seen:
        if exclusions & (SEEN | BOUGHT * (own[BEHAVIOR_BITS] >> target) | CARTED * own[IN_CART]):
            products[count] = own[PRODUCT]
            count += 1
    return products[:count]


@kernel
def _within_caps(
    slots: Slots, labels: LabelTable, count: int, per_brand: int, per_category: int, k: int
) -> Slots:
    """The positions of the first k slots that keep every brand and category within its cap."""
    used, taken, total = np.zeros(count, np.int32), np.empty(k, np.int32), 0
    for position, slot in enumerate(slots):
        codes, fits = labels.codes[labels.spans[slot, 0] : labels.spans[slot, 1]], total < k
        for place, code in enumerate(codes):
            fits &= code <= 0 or used[code] < (per_category if place else per_brand)
        if fits:
            for code in codes:
                used[max(code, 0)] += 1
            taken[total] = position
            total += 1
    return taken[:total]
