"""Grades lists against what was bought."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import log2
from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Mask
from engine.history import BEHAVIOR_BITS, PRODUCT
from engine.recommender import Engine
from engine.rules import Exclude, Model, Rules
from training.replay import Moment

OVERALL, UNSEEN, NEW_USERS, COLD_ITEMS = SEGMENTS = ("overall", "unseen", "new_users", "cold_items")


class Contender(NamedTuple):
    engine: Engine
    model: Model = "auto"


class Estimate(NamedTuple):
    mean: float
    error: float


def grade(items: Sequence[int], wanted: set[int], k: int) -> tuple[float, float]:
    """Recall, as hits over the most that k places can hold, and NDCG."""
    most = min(k, len(wanted))
    gains = [1 / log2(place + 2) for place, item in enumerate(items[:k]) if item in wanted]
    return len(gains) / most, sum(gains) / sum(1 / log2(place + 2) for place in range(most))


def estimate(values: Array, users: Array) -> Estimate:
    """A mean and its standard error. One user's queries are alike, so they count as one cluster."""
    clusters = np.unique(users, return_inverse=True)[1]
    sums = np.bincount(clusters, values - values.mean())
    variance = (sums**2).sum() * len(sums) / max(len(sums) - 1, 1)
    return Estimate(float(values.mean()), float(variance**0.5 / len(values)))


class Scorecard:
    """Each contender's grades on the same queries."""

    def __init__(self, contenders: Mapping[str, Contender], ks: Sequence[int]) -> None:
        self.contenders, self.ks = contenders, list(ks)
        self.users: dict[str, list[int]] = {segment: [] for segment in SEGMENTS}
        self.shown: dict[str, set[int]] = {name: set() for name in contenders}
        self._grades: dict[tuple[str, str], list[list[tuple[float, float]]]] = defaultdict(list)

    def play(self, moments: Iterable[Moment], known_users: Mask, known_products: Mask) -> None:
        for moment in moments:
            touched, target = (
                moment.shopper.summary().touched,
                next(iter(self.contenders.values())).engine.shop.behaviors.target,
            )
            answers = set(moment.bought.tolist()) - set(
                touched[touched[:, BEHAVIOR_BITS] >> target > 0, PRODUCT].tolist()
            )
            wanted = {
                OVERALL: answers,
                NEW_USERS: set() if known_users[moment.user] else answers,
                COLD_ITEMS: {product for product in answers if not known_products[product]},
            }
            self._ask(moment, "bought", wanted)
            self._ask(moment, "seen", {UNSEEN: answers - set(touched[:, PRODUCT].tolist())})

    def grades(self, name: str, segment: str) -> Array:
        """[queries, ks, 2]: recall and NDCG."""
        return np.array(self._grades[name, segment]).reshape(-1, len(self.ks), 2)

    def _ask(self, moment: Moment, exclude: Exclude, wanted: dict[str, set[int]]) -> None:
        wanted = {segment: answers for segment, answers in wanted.items() if answers}
        for name, (engine, model) in self.contenders.items() if wanted else ():
            shelf = engine.recommend(moment.shopper, Rules(max(self.ks), exclude, moment.at), model)
            slots = engine.shop.vocabulary.find(entry["item_id"] for entry in shelf.items)
            products = engine.shop.catalogue.product_of[slots].tolist()
            self.shown[name].update(products if exclude == "bought" else ())
            for segment, answers in wanted.items():
                self._grades[name, segment].append([grade(products, answers, k) for k in self.ks])
        for segment in wanted:
            self.users[segment].append(moment.user)
