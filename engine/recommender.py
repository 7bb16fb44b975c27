"""Every shelf: a source of scored candidates, then the same rules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine import reasons
from engine.arrays import NO_SLOTS, Slots
from engine.bundle import Bundle
from engine.events import Behaviors, Event
from engine.features import behavior_paths
from engine.history import BEHAVIOR_BITS, COUNTS, IN_CART, MODEL_ITEMS, PRODUCT
from engine.items import Item
from engine.join import Join
from engine.ranking import SCORED_WHOLE, Ranking
from engine.related import BOUGHT_TOGETHER, SIMILAR, Blend, rank_related
from engine.rules import MAX_PAGED_ITEMS, Filter, Model, Rules, Shelf
from engine.selection import Ranked, Selection
from engine.shop import Shop
from engine.shopper import Shopper
from engine.trained import Trained

# DNCLR's index is searched with an approximate query, so it is asked for this many more.
RESCORED = 150
DEEPEST_SEARCH = 2000


class Engine:
    """One model, or none, on one shop. A model swap is a new Engine."""

    def __init__(self, shop: Shop, bundle: Bundle | None, join: Join | None = None) -> None:
        self.shop, self.bundle = shop, bundle
        self.version = bundle.version if bundle else None
        self.trained = Trained(shop, bundle, join) if bundle else None
        self.ranking = Ranking(shop, self.trained)

    def recommend(self, shopper: Shopper, rules: Rules, model: Model = "auto") -> Shelf:
        """What this shopper is likeliest to buy."""
        selection = Selection(self.shop, shopper, rules)
        has_history = len(selection.summary.touched) > 0
        ranked = None
        # A ranker trained without times has never met a shopper with no history.
        if model == "auto" and (has_history or (self.bundle and self.bundle.manifest.timed)):
            ranked = self.ranking.rank(selection)
        elif model in ("dbmr", "dnclr") and has_history:
            ranked = self._by_one_model(selection, model)
        shelf = selection.shelf(ranked or self._by_trend(selection))
        shelf.fallback = model != "trending" and not (ranked and has_history and self.trained)
        return shelf

    def trending(self, shopper: Shopper, rules: Rules) -> Shelf:
        return self.recommend(shopper, rules, "trending")

    def similar(self, shopper: Shopper, item_id: str, rules: Rules) -> Shelf:
        return self._related(shopper, [item_id], rules, SIMILAR)

    def bought_together(self, shopper: Shopper, item_ids: Sequence[str], rules: Rules) -> Shelf:
        return self._related(shopper, item_ids, rules, BOUGHT_TOGETHER)

    def recently_viewed(self, shopper: Shopper, rules: Rules) -> Shelf:
        """Newest first. In a shop that has no `view`, the weakest behavior stands for it."""
        selection = Selection(
            self.shop, shopper, replace(rules, exclude="bought") if rules.exclude == "seen" else rules
        )
        behaviors, touched = self.shop.behaviors, selection.summary.touched
        view = behaviors.codes.get("view", 0)
        viewed = touched[touched[:, COUNTS + view] > 0]
        newest_first = np.argsort(-viewed[:, COUNTS + len(behaviors) + view], kind="stable")
        slots = selection.admit(viewed[newest_first, PRODUCT].astype(np.int32))[:MAX_PAGED_ITEMS]
        scores = -np.log1p(np.arange(len(slots), dtype=np.float32)) + 0
        why = reasons.same_reason(
            len(slots), reasons.VIEWED if "view" in behaviors.codes else reasons.TOUCHED
        )
        return selection.shelf(Ranked(slots, scores, why), fill=False)

    def buy_again(self, shopper: Shopper, rules: Rules) -> Shelf:
        """Past purchases, the likeliest to be bought again first."""
        touched = shopper.summary().touched
        in_cart = (
            touched[touched[:, IN_CART] > 0, PRODUCT].astype(np.int32)
            if rules.exclude == "carted"
            else NO_SLOTS
        )
        selection = Selection(self.shop, shopper, replace(rules, exclude="none"), in_cart)
        bought = touched[touched[:, BEHAVIOR_BITS] >> self.shop.behaviors.target > 0, PRODUCT]
        slots = selection.admit(bought.astype(np.int32))[:MODEL_ITEMS]
        return selection.shelf(self.ranking.rank(selection, slots), fill=False)

    def rerank(self, shopper: Shopper, item_ids: Sequence[str], rules: Rules) -> Shelf:
        """The given items in this shopper's order. Unknown ones follow, unless there is a filter."""
        selection, slots = Selection(self.shop, shopper, rules), self.shop.vocabulary.slots
        unknown = tuple(
            item_id
            for item_id in dict.fromkeys(() if rules.filter else item_ids)
            if not (item_id in slots and self.shop.catalogue.knows(slots[item_id]))
            and item_id not in rules.excluded_ids
        )
        ranked = self.ranking.rank(selection, selection.named(list(item_ids)))
        return selection.shelf(ranked, fill=False, unranked=unknown)

    def path_weights(self, shopper: Shopper) -> dict[str, dict[str, float]]:
        """For each of the shopper's behaviors, the share of its items that came from each earlier one."""
        summary, names = shopper.summary(), self.shop.behaviors.names
        weights, sources = behavior_paths(summary.touched).tolist(), ("start", *names)
        return {
            name: {sources[source]: round(weights[code][source], 4) for source in range(code + 1)}
            for code, name in enumerate(names)
            if summary.touched[:MODEL_ITEMS, COUNTS + code].any()
        }

    def remembers(self, shopper: Shopper) -> bool:
        """Whether this model has worked the shopper out since their last event."""
        return bool(self.trained and self.trained.remembers(shopper))

    def warm_up(self) -> None:
        """Load the compiled kernels and run the networks once, so that no request waits for that."""
        known = self.shop.vocabulary.ids[:2]
        shopper = self.shop.visitor([(item_id, self.shop.behaviors.names[0], 1) for item_id in known])
        self.recommend(shopper, Rules())
        self.bought_together(shopper, known, Rules())

    def _by_trend(self, selection: Selection) -> Ranked:
        slots = selection.popular(selection.rules.k)
        if selection.rules.boosts:
            slots = selection.admit(np.concatenate((slots, selection.boosted())))
        return selection.by_popularity(slots)

    def _by_one_model(self, selection: Selection, model: str) -> Ranked | None:
        """None if the model has nothing to go on."""
        if not (trained := self.trained):
            return None
        taste, listing = trained.taste(selection.shopper, selection.summary), selection.offer.listing
        query = taste.dbmr if model == "dbmr" else taste.dnclr_query
        if not query.any():
            return None
        if listing is not None and len(listing) <= SCORED_WHOLE:
            sources = [listing]
        else:
            count = (
                selection.depth
                + len(selection.blocked)
                + RESCORED * (model == "dnclr" or listing is not None)
            )
            sources = [trained.nearest(f"{model}_items", query, min(count, DEEPEST_SEARCH))]
            sources.append(selection.summary.touched[:MODEL_ITEMS, PRODUCT].astype(np.int32))
        if selection.rules.boosts:
            sources.append(selection.boosted())
        slots: Slots = selection.admit(np.concatenate(sources))
        if not len(slots):
            return None
        scores = (trained.dbmr_scores if model == "dbmr" else trained.dnclr_scores)(taste, slots)
        return Ranked(slots, scores, reasons.same_reason(len(slots), reasons.FOR_YOU))

    def _related(self, shopper: Shopper, item_ids: Sequence[str], rules: Rules, blend: Blend) -> Shelf:
        self.shop.make_room()
        anchors = self.shop.vocabulary.find(dict.fromkeys(item_ids))[:MODEL_ITEMS]
        selection = Selection(self.shop, shopper, rules, self.shop.catalogue.product_of[anchors])
        shelf = selection.shelf(rank_related(selection, self.trained, anchors, blend))
        shelf.fallback = not (self.trained and len(anchors))
        return shelf


def rehearse(behaviors: Behaviors, bundle: Bundle | None) -> None:
    """Use every kernel that serving will. The first time on a machine compiles them, which takes seconds.

    It has a shop of its own, so it may run in any thread.
    """
    shop, ids = Shop(behaviors), [str(number) for number in range(4)]
    engine = Engine(shop, bundle)
    shop.list_items(Item(item_id, categories=("sample",)) for item_id in ids)
    shop.observe([Event("sample", ids[0], behaviors.names[0], 1)])
    engine.warm_up()
    engine.recommend(shop.visitor([]), Rules(filter=Filter((("category", "sample"),)), max_per_brand=1))
