"""The address for Segment's webhook destination."""

from typing import Annotated, Literal

from pydantic import Field
from starlette.exceptions import HTTPException

from app.http import segment_messages as spec
from app.http.access import Need
from app.http.errors import invalid
from app.http.events import MAX_EVENTS, PostedEvent, Receipt, new_event, record
from app.http.fields import Batch, Strict
from app.http.routing import Call, Routes
from app.service import Service
from engine.events import REFUND, REMOVE_FROM_CART, Behaviors, now
from store import users
from store.events import NewEvent
from store.values import MAX_QUANTITY, MAX_VALUE, effective_moment

MAX_LINES = 10_000

routes = Routes("Events")


class SegmentQuery(Strict):
    item_id: Literal["product_id", "sku"] = Field(
        "product_id", description="The other is used where it is absent."
    )
    view: str = Field("view", description=f"The behavior that {spec.VIEWED} stands for.")
    cart: str = Field("cart", description=f"The behavior that {spec.ADDED} stands for.")
    favorite: str = Field("favorite", description=f"The behavior that {spec.WISHED} stands for.")


class SegmentReceipt(Receipt):
    ignored: int = Field(description="Messages that mean nothing to Nextbuy.", examples=[0])


@routes.post("/webhooks/segment", need=Need.WRITE, reply=SegmentReceipt)
async def receive_from_segment(
    call: Call, query: SegmentQuery, body: Annotated[list[spec.AnyMessage], Batch(MAX_EVENTS)]
) -> dict[str, int]:
    """Take one Segment message, or a batch. A message that is sent again changes nothing."""
    names, arrived = _event_names(query, call.service.behaviors), now()
    events: list[NewEvent] = []
    logins: list[tuple[int, str, str]] = []
    ignored = 0
    for index, message in enumerate(body):
        try:
            if isinstance(message, spec.Identify) and message.anonymous_id and message.user_id:
                at = effective_moment(message.timestamp or arrived, arrived)
                logins.append((at, message.anonymous_id, message.user_id))
            elif lines := _lines(message, names, query):
                events += [_event(message, line, arrived) for line in lines]
            else:
                ignored += 1
        except ValueError as error:
            raise invalid(("body", index, "timestamp"), str(error)) from None
    if len(events) > MAX_LINES:
        raise HTTPException(413, f"A request holds up to {MAX_LINES:,} product lines. Send smaller batches.")
    receipt = await record(call.service, events)
    for login in sorted(logins):
        ignored += not await _log_in(call.service, *login)
    return receipt | {"ignored": ignored}


def _event_names(query: SegmentQuery, behaviors: Behaviors) -> dict[str, str]:
    for parameter in query.model_fields_set - {"item_id"}:
        if getattr(query, parameter) not in behaviors.names:
            raise invalid(("query", parameter), f"use one of: {', '.join(behaviors.names)}")
    names = {
        spec.VIEWED: query.view,
        spec.ADDED: query.cart,
        spec.WISHED: query.favorite,
        spec.REMOVED: REMOVE_FROM_CART,
        spec.ORDERED: behaviors.names[-1],
        spec.REFUNDED: REFUND,
    }
    return {theirs: ours for theirs, ours in names.items() if ours in behaviors.codes}


def _lines(message: spec.AnyMessage, names: dict[str, str], query: SegmentQuery) -> list[PostedEvent]:
    if not isinstance(message, spec.ProductMessage | spec.OrderMessage) or message.event not in names:
        return []
    order = message.properties
    if isinstance(order, spec.Product):
        order = spec.Order(products=[order])
    lines = []
    for number, product in enumerate(order.products):
        units = 1 if product.quantity is None else product.quantity
        total = None if product.price is None else round(product.price * units, 6)
        line = PostedEvent(
            user_id=str(message.user_id or message.anonymous_id),
            item_id=str(getattr(product, query.item_id) or product.product_id or product.sku),
            event=names[message.event],
            timestamp=message.timestamp,
            # Numbered, since an order may hold one product on two lines, in two sizes.
            event_id=f"{message.message_id}:{number}",
            # Goods sold by weight and discount lines are kept, without the figure that does not fit.
            quantity=int(units) if units % 1 == 0 and 1 <= units <= MAX_QUANTITY else None,
            value=total if total is not None and 0 <= total <= MAX_VALUE else None,
            order_id=order.order_id,
            recommendation_id=product.recommendation_id,
        )
        lines.append(line)
    return lines


def _event(message: spec.AnyMessage, line: PostedEvent, arrived: int) -> NewEvent:
    """A guest checkout is marked, since any other purchase makes its id an account, which is never merged."""
    event = new_event(line, arrived)
    if isinstance(message, spec.OrderMessage) and not message.user_id:
        event["guest_id"] = event["user_id"]
    return event


async def _log_in(service: Service, at: int, guest_id: str, account_id: str) -> bool:
    """Merge as of the message's own moment, so that a late retry cannot take the next person's events."""
    purchase = service.behaviors.names[-1]
    try:
        rewrite = await service.run(
            users.merge, service.database, guest_id, account_id, until=at, refuse_event=purchase
        )
    except users.MergeRefusedError:
        return False
    await service.recorder.publish(rewrite)
    return True
