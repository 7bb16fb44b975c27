"""A catalogue entry."""

from dataclasses import dataclass, field


# Not frozen, which would make each five times as dear to create.
@dataclass(slots=True)
class Item:
    """One listed item. Items that share a `group_id` are variants of one product."""

    item_id: str
    title: str | None = None
    description: str | None = None
    brand: str | None = None
    categories: tuple[str, ...] = ()
    price: float | None = None
    available: bool = True
    url: str | None = None
    image_url: str | None = None
    group_id: str | None = None
    attributes: dict[str, str] = field(default_factory=dict)
    listed_at: int = 0
