"""The ranker's examples: the candidates and features that serving would have had, and what was bought."""

from collections.abc import Iterable
from math import log

import numpy as np

from engine.arrays import Array, Slots
from engine.features import TOUCHED
from engine.recommender import Engine
from engine.rules import Rules
from engine.selection import Selection
from models.ranker import Lists
from training.replay import Moment


class ListCollector:
    """Keeps the lists in which something was bought. The others cannot teach an order.

    Where only touched items were bought, the many others say little: one in `thinning` stands for them.
    """

    def __init__(self, thinning: int = 1) -> None:
        self._thinning, self._random = thinning, np.random.default_rng(0)
        self._features: list[Array] = []
        self._plain: list[Array] = []
        self._bought: list[Array] = []
        self._shares: list[float] = []
        self.users: list[int] = []
        # The lists with a purchase that was a candidate only for being popular.
        self.owed_to_popularity = 0

    def collect(self, engine: Engine, moments: Iterable[Moment], unjudged: Slots) -> None:
        """`unjudged` products are left out of the lists: that nobody bought them says nothing."""
        for moment in moments:
            selection = Selection(engine.shop, moment.shopper, Rules(exclude="none", at=moment.at), unjudged)
            slots, logs, plain, _, found = engine.ranking.describe(selection)
            bought = (slots[:, None] == moment.bought).any(axis=1)
            if not bought.any():
                continue
            unseen, kept = logs[:, TOUCHED] == 0, np.ones(len(slots), np.bool_)
            if new := set(slots[bought & unseen].tolist()):
                popular = new.intersection(engine.shop.popular.leaders.tolist())
                self.owed_to_popularity += bool(popular.difference(found.tolist()))
            else:
                kept[unseen] = self._random.integers(self._thinning, size=unseen.sum()) == 0
                plain[unseen] += log(self._thinning)
            self._features.append(logs[kept].astype(np.float16))
            self._plain.append(plain[kept])
            self._bought.append(bought[kept])
            self._shares.append(moment.share)
            self.users.append(moment.user)

    def lists(self) -> Lists:
        starts = np.cumsum([0, *map(len, self._bought)])
        features, plain, bought = map(np.concatenate, (self._features, self._plain, self._bought))
        return Lists(features, plain, bought, starts, np.array(self._shares))
