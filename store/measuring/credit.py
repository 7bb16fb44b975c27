"""What one shopper's events amount to: the purchases that stand, and the lists that led to them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from engine.events import DAY, REFUND, REMOVE_FROM_CART
from store.measuring.impressions import SERIES_CHARS, series_of

CREDIT_WINDOW = 7 * DAY
ROUNDING = 1e-6
ANY_ORDER, NO_ORDER = None, ""


class Action(NamedTuple):
    """An event that cites a list, buys or refunds. `product` is the item's group, if it has one."""

    event: str
    at: int
    item_id: str
    product: str
    value: float | None = None
    order_id: str | None = None
    recommendation_id: str | None = None


@dataclass(slots=True)
class Purchase:
    """A purchase, less what was refunded, and the list that has the credit for it."""

    at: int
    revenue: float
    recommendation_id: str | None
    is_cancelled: bool = False


@dataclass(slots=True)
class Credit:
    """What one series earned. `clicked` and `converted` count lists."""

    clicked: int = 0
    converted: int = 0
    purchases: int = 0
    revenue: float = 0.0


class Ledger:
    """A purchase goes to the list it cites, or else to the last one cited for that product in the window."""

    def __init__(self, actions: Iterable[Action], target: str) -> None:
        self._cited: set[str] = set()
        self._last_cited: dict[str, tuple[str, int]] = {}
        self._bought: list[Purchase] = []
        self._refundable: defaultdict[tuple[str, str | None], list[Purchase]] = defaultdict(list)
        for action in sorted(actions, key=partial(_order, target)):
            if action.event == REFUND:
                self._refund(action)
            elif action.event != REMOVE_FROM_CART:
                self._cite(action)
                if action.event == target:
                    self._buy(action)

    @property
    def purchases(self) -> list[Purchase]:
        return [purchase for purchase in self._bought if not purchase.is_cancelled]

    def credits(self) -> dict[str, Credit]:
        """By series."""
        converted = {purchase.recommendation_id for purchase in self.purchases}
        credits: defaultdict[str, Credit] = defaultdict(Credit)
        for recommendation_id in self._cited:
            credit = credits[recommendation_id[:SERIES_CHARS]]
            credit.clicked += 1
            credit.converted += recommendation_id in converted
        for purchase in self.purchases:
            if purchase.recommendation_id:
                credit = credits[purchase.recommendation_id[:SERIES_CHARS]]
                credit.purchases += 1
                credit.revenue += purchase.revenue
        return credits

    def _cite(self, action: Action) -> None:
        if action.recommendation_id and series_of(action.recommendation_id):
            self._cited.add(action.recommendation_id)
            self._last_cited[action.product] = action.recommendation_id, action.at

    def _buy(self, action: Action) -> None:
        cited, cited_at = self._last_cited.get(action.product, (None, 0))
        purchase = Purchase(
            action.at, action.value or 0.0, cited if action.at - cited_at <= CREDIT_WINDOW else None
        )
        self._bought.append(purchase)
        for order_id in (action.order_id or NO_ORDER, ANY_ORDER):
            self._refundable[action.item_id, order_id].append(purchase)

    def _refund(self, action: Action) -> None:
        """Take back the item's latest purchase, in that order if one is named. A smaller value is a part."""
        order_id: str | None = action.order_id or ANY_ORDER
        if (action.item_id, order_id) not in self._refundable:
            order_id = NO_ORDER
        standing = self._refundable.get((action.item_id, order_id), [])
        while standing and standing[-1].is_cancelled:
            standing.pop()
        if standing and action.value is not None and action.value < standing[-1].revenue - ROUNDING:
            standing[-1].revenue -= action.value
        elif standing:
            standing[-1].is_cancelled = True


def _order(target: str, action: Action) -> tuple[int, bool, bool, str]:
    """By time. Within an instant, clicks come before purchases and refunds last, whatever arrived first."""
    return action.at, action.event == REFUND, action.event == target, repr(action)
