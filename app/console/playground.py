"""A pretend shopping trip. Its events travel in the page's address, so nothing is stored or counted."""

from typing import Annotated

from pydantic import Field, StringConstraints
from starlette.responses import Response

from app.console.cards import cards_by_id, shelf_cards
from app.console.catalogue import Search, find_cards
from app.console.charts import path_graph
from app.console.pages import Pages, Visit
from engine.events import SECOND, now
from engine.rules import Rules, Shelf
from engine.shopper import Row

MAX_STEPS = 30
STEP = 20 * SECOND
ROW_ITEMS = 5

pages = Pages()


class Trip(Search):
    e: tuple[Annotated[str, StringConstraints(pattern=r"^[0-7]:[^\x00]{1,255}$")], ...] = Field(
        (), description="BEHAVIOR:ITEM, oldest first; a behavior is its place in the chain."
    )


@pages.page("GET", "/playground")
async def playground(visit: Visit, asked: Trip) -> Response:
    service, names = visit.service, visit.service.behaviors.names
    steps = [step for step in asked.e if int(step[0]) < len(names)][-MAX_STEPS:]
    began = now() - len(steps) * STEP
    rows = [(step[2:], names[int(step[0])], began + place * STEP) for place, step in enumerate(steps, 1)]
    shelves, weights = _react(visit, rows)
    return visit.render(
        "playground.html",
        q=asked.q,
        found=await find_cards(service, asked, 2 * ROW_ITEMS) if asked.q.strip() else None,
        steps=steps,
        rows=rows,
        cards=await cards_by_id(service, (item_id for item_id, _, _ in rows)),
        shelves=await shelf_cards(service, shelves),
        graph=path_graph(names, weights),
        codes=service.behaviors.codes,
        buttons=[(code, name) for code, name in enumerate(names) if name != "favorite" or len(names) < 4],
    )


def _react(visit: Visit, rows: list[Row]) -> tuple[dict[str, Shelf], dict[str, dict[str, float]]]:
    engine, behaviors, rules = visit.service.engine, visit.service.behaviors, Rules(k=ROW_ITEMS)
    visitor = visit.service.shop.visitor(rows)
    shelves = {"Recommended for you": engine.recommend(visitor, Rules(k=2 * ROW_ITEMS))}
    if rows:
        shelves["Similar to the last item"] = engine.similar(visitor, rows[-1][0], rules)
    if basket := [
        item for item, name, _ in rows if behaviors.codes[name] in (behaviors.cart, behaviors.target)
    ]:
        shelves["Goes with your basket"] = engine.bought_together(visitor, basket, rules)
    shelves["Trending"] = engine.trending(visitor, rules)
    return shelves, engine.path_weights(visitor)
