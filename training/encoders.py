"""DBMR and DNCLR, trained side by side on more and more of a log, on every rank."""

from dataclasses import dataclass

import torch
import torch.distributed as distributed

from engine.arrays import Floats
from models.dbmr.trainer import DbmrTrainer
from models.dnclr.trainer import DnclrTrainer
from models.fitting import Curve, Fitted, Watcher, ranks, unwatched
from models.interactions import HeldOut, Interactions
from training.recipe import Recipe

# A refresh takes this share of the steps that the fits needed.
REFRESH_SHARE = 0.25
LEAST_REFRESH_STEPS = {"dbmr": 10, "dnclr": 40}


@dataclass(frozen=True)
class Order:
    """One fit. The first rank sends it to the others."""

    recipe: Recipe
    data: Interactions
    held_out: HeldOut | None
    texts: Floats | None
    steps: dict[str, int]


class Encoders:
    """A fit stops early on held-out purchases. Each refresh starts warm and takes in new events."""

    def __init__(self, first: Order, watcher: Watcher) -> None:
        torch.manual_seed(first.recipe.seed)
        self._first, self._watcher = first, watcher
        self.dbmr = DbmrTrainer(first.recipe.dbmr, first.data, first.texts, first.recipe.seed)
        self.dnclr = DnclrTrainer(first.recipe.dnclr, first.data, first.recipe.seed)
        self.curves: dict[str, Curve] = {name: [] for name in first.steps}
        self._steps_kept = dict.fromkeys(first.steps, 0)
        self.fit(first)

    def fit(self, order: Order) -> None:
        """Go on from the steps that earlier fits kept."""
        for name, fitted in self.carry_out(order).items():
            kept = self._steps_kept[name]
            earlier = [point for point in self.curves[name] if point[0] <= kept]
            self.curves[name] = earlier + [
                (kept + step, loss, score) for step, loss, score in fitted.curve[len(earlier) > 0 :]
            ]
            self._steps_kept[name] += fitted.best_step

    def refresh(self, data: Interactions) -> None:
        steps = {
            name: max(LEAST_REFRESH_STEPS[name], int(REFRESH_SHARE * kept))
            for name, kept in self._steps_kept.items()
        }
        self.carry_out(Order(self._first.recipe, data, None, None, steps))

    def carry_out(self, order: Order) -> dict[str, Fitted]:
        if ranks()[0] == 0:
            _exchange(order)
        return {
            "dbmr": self.dbmr.fit(order.data, order.held_out, order.steps["dbmr"], self._watcher),
            "dnclr": self.dnclr.fit(order.data, order.held_out, order.steps["dnclr"], self._watcher),
        }


def assist() -> None:
    """The whole job of every rank but the first: share its fits until it is done."""
    encoders = None
    while order := _exchange(None):
        if encoders:
            encoders.carry_out(order)
        else:
            encoders = Encoders(order, unwatched)


def dismiss() -> None:
    """Tell the other ranks that no more fits follow."""
    _exchange(None)


def _exchange(order: Order | None) -> Order | None:
    orders = [order]
    if ranks()[1] > 1:
        distributed.broadcast_object_list(orders)
    return orders[0]
