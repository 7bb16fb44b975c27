"""Product cards: shelf entries joined with what the catalogue says of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from zlib import crc32

from app.service import Service
from engine.items import Item
from engine.rules import Shelf
from store.catalogue import get_items

HUES = 8
REASONS = {
    "in_cart": "In the cart",
    "bought_before": "Bought before",
    "viewed": "Viewed",
    "touched": "Showed interest",
    "similar_to": "Similar to",
    "bought_with": "Bought with",
    "for_you": "Matches their taste",
    "same_category": "From a category they like",
    "same_brand": "From a brand they like",
    "trending": "Trending",
    "catalogue": "From the catalogue",
}


class Card(NamedTuple):
    item: Item
    reason: str = ""

    @property
    def name(self) -> str:
        return self.item.title or self.item.item_id

    @property
    def image_url(self) -> str | None:
        url = self.item.image_url
        return url if url and url.lower().startswith(("https://", "http://")) else None

    @property
    def hue(self) -> int:
        """Without a picture, items of one category at least share a colour."""
        return crc32((self.item.categories or (self.item.item_id,))[-1].encode()) % HUES


async def cards_by_id(service: Service, item_ids: Iterable[str]) -> dict[str, Card]:
    """A card for each id. An item that is known from events alone shows its id."""
    wanted = list(set(item_ids))
    listed = await service.run(get_items, service.database, wanted)
    return {item_id: Card(listed.get(item_id) or Item(item_id)) for item_id in wanted}


async def shelf_cards(service: Service, shelves: Mapping[str, Shelf]) -> dict[str, list[Card]]:
    """Each shelf's cards, with their reasons in words."""
    entries = [entry for shelf in shelves.values() for entry in shelf.items]
    named = (entry[field] for entry in entries for field in ("item_id", "related_item_id") if field in entry)
    cards = await cards_by_id(service, named)
    return {title: _explained(shelf.items, cards) for title, shelf in shelves.items()}


def _explained(entries: Sequence[dict[str, Any]], cards: Mapping[str, Card]) -> list[Card]:
    explained = []
    for entry in entries:
        reason = REASONS.get(entry["reason"]) or entry["reason"].replace("_", " ").capitalize()
        if related := entry.get("related_item_id"):
            reason += f" {cards[related].name}"
        explained.append(cards[entry["item_id"]]._replace(reason=reason))
    return explained
