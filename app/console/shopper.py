"""One shopper: what they did, their behavior path graph, and what they would be shown now."""

from typing import Literal

from starlette.responses import Response

from app.console.cards import cards_by_id, shelf_cards
from app.console.charts import path_graph
from app.console.pages import Pages, Visit
from app.http.fields import Id, Strict
from engine.rules import Rules
from store.measuring.event_counts import latest_users

TIMELINE_EVENTS = 50
SUGGESTED_USERS = 12
RECOMMENDED = 12

pages = Pages()


class Who(Strict):
    id: Id | Literal[""] = ""


@pages.page("GET", "/shopper")
async def shopper(visit: Visit, asked: Who) -> Response:
    service = visit.service
    if not asked.id:
        suggested = await service.run(latest_users, service.database, SUGGESTED_USERS)
        return visit.render("shopper.html", user_id="", suggested=suggested)
    state, _ = await service.shopper(asked.id)
    rows = state.rows()
    timeline = rows[: -TIMELINE_EVENTS - 1 : -1]
    graph = path_graph(service.behaviors.names, service.engine.path_weights(state))
    shelves = await shelf_cards(service, {"for them": service.engine.recommend(state, Rules(k=RECOMMENDED))})
    return visit.render(
        "shopper.html",
        user_id=asked.id,
        timeline=timeline,
        has_more=len(rows) > len(timeline),
        cards=await cards_by_id(service, (item_id for item_id, _, _ in timeline)),
        graph=graph,
        recommended=shelves["for them"],
        codes=service.behaviors.codes,
    )
