"""The shelves: a list for a shopper, for an item or a basket, or for everyone."""

from functools import partial
from typing import Any

from pydantic import Field

from app.http.access import Need
from app.http.errors import invalid
from app.http.fields import Id, Moment, Strict
from app.http.routing import Call, Routes
from app.http.shelf_options import ShelfOptions
from app.http.shelf_reply import ShelfReply, answer
from engine.events import now
from engine.rules import Exclude, Model
from engine.shopper import Row, Shopper
from store.values import effective_moment

MAX_RERANKED = 1000
MAX_BASKET = 200
MAX_PASSED_EVENTS = 1000

routes = Routes("Shelves")
Reply = dict[str, Any]


class ForAnyone(ShelfOptions):
    user_id: Id | None = Field(None, description="Whose exclusions apply. With a browser token: its user.")


class Recommend(ShelfOptions):
    model: Model = Field("auto", description="A named model ranks by its own score alone.")


class PassedEvent(Strict):
    item_id: Id = Field(examples=["i9"])
    event: str = Field(examples=["view"])
    timestamp: Moment | None = Field(None, description="Without one, events count in their order, just now.")


class RecommendForEvents(ForAnyone, Recommend):
    user_id: Id | None = Field(None, description="Add the events to this user's stored history.")
    events: list[PassedEvent] = Field(max_length=MAX_PASSED_EVENTS)


class Basket(ForAnyone):
    item_ids: list[Id] = Field(min_length=1, max_length=MAX_BASKET, examples=[["i4", "i9"]])


class Rerank(ForAnyone):
    item_ids: list[Id] = Field(max_length=MAX_RERANKED, examples=[["i4", "i9", "i2"]])
    k: int = Field(MAX_RERANKED, ge=1, le=MAX_RERANKED, description="How many items; by default, all.")
    exclude: Exclude = Field("none", description="By default a search result is never left out.")


@routes.get("/recommend/{user_id}", need=Need.READ_OWN, reply=ShelfReply)
async def recommend(call: Call, user_id: Id, query: Recommend) -> Reply:
    """What this shopper is likeliest to buy. An unknown user gets the best list for someone new."""
    service = call.service
    shopper, degraded = await service.shopper(user_id)
    arm = None if "model" in query.model_fields_set else service.experimenter.arm_for(user_id)
    live = service.model.engine_for(shopper, service.requests_in_hand)
    engine, model = (arm.engine or live, arm.model) if arm else (live, query.model)
    make = partial(engine.recommend, shopper, model=model)
    reply = answer(call, "recommend", query, user_id, degraded, engine, make)
    if arm:
        service.experimenter.expose(user_id, arm, shopper.cleared_at)
        reply["experiment"] = arm.label
    return reply


@routes.post("/recommend", need=Need.READ_OWN, reply=ShelfReply)
async def recommend_for_events(call: Call, body: RecommendForEvents) -> Reply:
    """Recommend for events that are passed in the request, and not stored."""
    rows = _rows(call, body)
    user_id, shopper, degraded = await _who(call, body)
    engine, visitor = call.service.engine, call.service.shop.visitor(rows, shopper)
    make = partial(engine.recommend, visitor, model=body.model)
    return answer(call, "recommend", body, user_id, degraded, engine, make)


@routes.get("/items/{item_id}/similar", need=Need.READ_OWN, reply=ShelfReply)
async def similar(call: Call, item_id: Id, query: ForAnyone) -> Reply:
    """Alternatives to an item. For an unknown item, the list is what is trending."""
    user_id, shopper, degraded = await _who(call, query)
    engine = call.service.engine
    return answer(
        call, "similar", query, user_id, degraded, engine, partial(engine.similar, shopper, item_id)
    )


@routes.get("/items/{item_id}/bought-together", need=Need.READ_OWN, reply=ShelfReply)
async def bought_together(call: Call, item_id: Id, query: ForAnyone) -> Reply:
    """What is bought along with an item."""
    return await _bought_with(call, [item_id], query)


@routes.post("/bought-together", need=Need.READ_OWN, reply=ShelfReply)
async def bought_together_with_basket(call: Call, body: Basket) -> Reply:
    """What is bought along with a whole basket."""
    return await _bought_with(call, body.item_ids, body)


@routes.get("/trending", need=Need.READ_OWN, reply=ShelfReply)
async def trending(call: Call, query: ForAnyone) -> Reply:
    """What is popular now."""
    user_id, shopper, degraded = await _who(call, query)
    engine = call.service.engine
    return answer(call, "trending", query, user_id, degraded, engine, partial(engine.trending, shopper))


@routes.get("/users/{user_id}/recently-viewed", need=Need.READ_OWN, reply=ShelfReply)
async def recently_viewed(call: Call, user_id: Id, query: ShelfOptions) -> Reply:
    """What this shopper looked at, newest first. It is never padded."""
    shopper, degraded = await call.service.shopper(user_id)
    engine = call.service.engine
    make = partial(engine.recently_viewed, shopper)
    return answer(call, "recently-viewed", query, user_id, degraded, engine, make)


@routes.get("/users/{user_id}/buy-again", need=Need.READ_OWN, reply=ShelfReply)
async def buy_again(call: Call, user_id: Id, query: ShelfOptions) -> Reply:
    """This shopper's purchases, the likeliest to be repeated first. It is never padded."""
    shopper, degraded = await call.service.shopper(user_id)
    engine = call.service.engine
    return answer(call, "buy-again", query, user_id, degraded, engine, partial(engine.buy_again, shopper))


@routes.post("/rerank", need=Need.READ_OWN, reply=ShelfReply)
async def rerank(call: Call, body: Rerank) -> Reply:
    """Order a search or category page for a shopper. Unknown items keep their order, at the end."""
    user_id, shopper, degraded = await _who(call, body)
    engine = call.service.engine
    return answer(
        call, "rerank", body, user_id, degraded, engine, partial(engine.rerank, shopper, body.item_ids)
    )


async def _bought_with(call: Call, item_ids: list[str], options: ForAnyone) -> Reply:
    user_id, shopper, degraded = await _who(call, options)
    engine = call.service.engine
    make = partial(engine.bought_together, shopper, item_ids)
    return answer(call, "bought-together", options, user_id, degraded, engine, make)


async def _who(call: Call, options: ForAnyone) -> tuple[str | None, Shopper, bool]:
    user_id = options.user_id or call.caller.user_id
    if user_id:
        call.caller.require_user(user_id)
    return user_id, *await call.service.shopper(user_id)


def _rows(call: Call, body: RecommendForEvents) -> list[Row]:
    names, moment = call.service.behaviors.codes, now()
    first_undated = min(body.at or moment, moment) - len(body.events)
    rows = []
    for place, event in enumerate(body.events):
        if event.event not in names:
            raise invalid(("body", "events", place, "event"), f"use one of: {', '.join(names)}")
        try:
            at = effective_moment(event.timestamp or first_undated + place, moment)
        except ValueError as error:
            raise invalid(("body", "events", place, "timestamp"), str(error)) from None
        rows.append((event.item_id, event.event, at))
    return rows
