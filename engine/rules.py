"""What a request asks of a shelf, and the shelf it gets."""

from dataclasses import dataclass, field
from typing import Any, Literal

Exclude = Literal["bought", "carted", "seen", "none"]
Model = Literal["auto", "dbmr", "dnclr", "trending"]

# ("category", "Shoes"), ("brand", "Acme") or ("attribute:colour", "red")
Label = tuple[str, str]

MAX_PAGED_ITEMS = 1000


@dataclass(frozen=True, slots=True)
class Filter:
    """An item must match every field that is named, and any one of a field's values."""

    labels: tuple[Label, ...] = ()
    min_price: float | None = None
    max_price: float | None = None


@dataclass(frozen=True, slots=True)
class Rules:
    """The rules every shelf takes.

    A boost multiplies the odds of the items with a label; ("item", id) names one item.
    Pinned items come first, in their order, if the other rules allow them.
    """

    k: int = 20
    exclude: Exclude = "bought"
    at: int | None = None
    filter: Filter | None = None
    excluded_ids: tuple[str, ...] = ()
    max_per_brand: int | None = None
    max_per_category: int | None = None
    boosts: tuple[tuple[Label, float], ...] = ()
    pinned_ids: tuple[str, ...] = ()
    cursor: str | None = None
    include_item: bool = False


@dataclass(slots=True)
class Shelf:
    """A ranked list. Entries hold `item_id`, `score`, `reason`, and perhaps `related_item_id` and `item`."""

    items: list[dict[str, Any]] = field(default_factory=list)
    cursor: str | None = None
    fallback: bool = False


class CursorError(ValueError):
    """The cursor is not one that a shelf returned."""
