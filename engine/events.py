"""Events as the engine sees them, and the shop's chain of behaviors."""

import time
from typing import NamedTuple

# Moments are whole microseconds since the Unix epoch.
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
UNDATED = 0

REMOVE_FROM_CART = "remove_from_cart"
REFUND = "refund"
REMOVE_CODE = -1
REFUND_CODE = -2
ABSENT_CODE = -3

DEFAULT_BEHAVIORS = ("view", "favorite", "cart", "buy")
MAX_BEHAVIORS = 8


def now() -> int:
    """The current moment."""
    return time.time_ns() // 1000


class Event(NamedTuple):
    """One thing a shopper did. A browser's events are not `trusted` to introduce an item."""

    user_id: str
    item_id: str
    event: str
    at: int = UNDATED
    trusted: bool = True


class Behaviors:
    """Behavior names, weakest first; the last is the target. A behavior's code is its position."""

    def __init__(self, names: tuple[str, ...] = DEFAULT_BEHAVIORS) -> None:
        if not 1 <= len(names) <= MAX_BEHAVIORS or len(set(names)) < len(names) or not all(names):
            raise ValueError(f"give 1 to {MAX_BEHAVIORS} distinct behavior names, weakest first")
        if {REMOVE_FROM_CART, REFUND} & set(names):
            raise ValueError(f"{REMOVE_FROM_CART} and {REFUND} are always accepted, and are not behaviors")
        self.names = names
        self.target = len(names) - 1
        self.codes = {name: code for code, name in enumerate(names)}
        self.codes |= {REMOVE_FROM_CART: REMOVE_CODE, REFUND: REFUND_CODE}
        self.name_of = {code: name for name, code in self.codes.items()}
        self.cart = self.codes.get("cart", ABSENT_CODE)

    def __len__(self) -> int:
        return len(self.names)
