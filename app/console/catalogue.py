"""The catalogue: search it, and see what goes with an item."""

from typing import Literal

from pydantic import Field
from starlette.responses import Response

from app.console.cards import Card, cards_by_id, shelf_cards
from app.console.pages import Pages, Visit
from app.http.fields import Id, Strict
from app.http.items import Text
from app.service import Service
from engine.rules import Rules
from store.catalogue import list_items

PAGE_ITEMS = 24
RELATED = 6

pages = Pages()


class Search(Strict):
    q: Text = Field("", max_length=255)
    after: Id | Literal[""] = ""


class Which(Strict):
    id: Id


@pages.page("GET", "/catalogue")
async def catalogue(visit: Visit, asked: Search) -> Response:
    found = await find_cards(visit.service, asked, PAGE_ITEMS + 1)
    return visit.render(
        "catalogue.html",
        asked=asked,
        cards=found[:PAGE_ITEMS],
        next_after=found[PAGE_ITEMS - 1].item.item_id if len(found) > PAGE_ITEMS else None,
    )


@pages.page("GET", "/catalogue/item")
async def item(visit: Visit, asked: Which) -> Response:
    service, rules = visit.service, Rules(k=RELATED)
    nobody, _ = await service.shopper(None)
    shelves = {
        "Similar items": service.engine.similar(nobody, asked.id, rules),
        "Bought together": service.engine.bought_together(nobody, [asked.id], rules),
    }
    card = (await cards_by_id(service, [asked.id]))[asked.id]
    return visit.render("item.html", card=card, shelves=await shelf_cards(service, shelves))


async def find_cards(service: Service, search: Search, limit: int) -> list[Card]:
    """Listed items that match. A shop with no catalogue can still look up an id, and see what is trending."""
    text = search.q.strip()
    found = await service.run(list_items, service.database, after=search.after, limit=limit, search=text)
    if found or search.after:
        return [Card(item) for item in found]
    if text:
        return list((await cards_by_id(service, {text} & service.shop.vocabulary.slots.keys())).values())
    nobody, _ = await service.shopper(None)
    trending = service.engine.trending(nobody, Rules(k=limit - 1))
    return (await shelf_cards(service, {"": trending}))[""]
