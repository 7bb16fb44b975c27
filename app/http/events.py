"""POST /events."""

from typing import Annotated, NotRequired, cast

from pydantic import BaseModel, ConfigDict, Field, with_config
from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from app import metrics
from app.http.access import Caller, Need
from app.http.errors import invalid
from app.http.fields import Batch, Id, Moment
from app.http.routing import Call, Routes
from app.service import Service
from engine.events import REFUND, Behaviors, now
from store.events import NewEvent
from store.identity import identity
from store.values import MAX_QUANTITY, MAX_VALUE, effective_moment

MAX_EVENTS = 1000
MAX_BROWSER_EVENTS = 100
EXAMPLE = {"user_id": "u1", "item_id": "i9", "event": "cart", "event_id": "order-77-1"}

Quantity = Annotated[int, Field(ge=1, le=MAX_QUANTITY)]
Money = Annotated[float, Field(ge=0, le=MAX_VALUE, allow_inf_nan=False)]

routes = Routes("Events")


# A dict, not a model: it becomes the stored row without being copied field by field.
@with_config(ConfigDict(extra="forbid", json_schema_extra={"examples": [{**EXAMPLE}]}))
class PostedEvent(TypedDict):
    """One thing a shopper did."""

    user_id: Id
    item_id: Id
    event: Annotated[str, Field(description="One of the shop's behaviors, `remove_from_cart` or `refund`.")]
    timestamp: NotRequired[Moment | None]
    event_id: NotRequired[Annotated[Id | None, Field(description="Makes a retry count once.")]]
    quantity: NotRequired[Quantity | None]
    value: NotRequired[Annotated[Money | None, Field(description="The line's total, not the unit price.")]]
    order_id: NotRequired[Id | None]
    recommendation_id: NotRequired[
        Annotated[Id | None, Field(description="The list that led to this event.")]
    ]


class Receipt(BaseModel):
    accepted: int = Field(examples=[1])
    duplicates: int = Field(examples=[0])


@routes.post("/events", need=Need.WRITE_OWN, reply=Receipt)
async def post_events(call: Call, body: Annotated[list[PostedEvent], Batch(MAX_EVENTS)]) -> dict[str, int]:
    """Store one event or an array of them, all or none.

    A 200 means that they are committed, and that the user's next request on any worker reflects them.
    """
    behaviors, trusted, arrived = call.service.behaviors, call.caller.user_id is None, now()
    if not trusted:
        _check_browser(call.caller, behaviors, body)
    events = []
    for index, posted in enumerate(body):
        if posted["event"] not in behaviors.codes:
            raise invalid(("body", index, "event"), f"use one of: {', '.join(behaviors.codes)}")
        try:
            events.append(new_event(posted, arrived, trusted))
        except ValueError as error:
            raise invalid(("body", index, "timestamp"), str(error)) from None
    return await record(call.service, events)


def new_event(posted: PostedEvent, arrived: int, trusted: bool = True) -> NewEvent:
    """Turn a posted event into its row, in place. Raises ValueError for a timestamp far in the future."""
    submitted = posted.pop("timestamp", None)
    event = cast(NewEvent, posted)
    event["at"] = arrived if submitted is None else effective_moment(submitted, arrived)
    event["identity"] = identity(
        event["user_id"], event["item_id"], event["event"], event.get("event_id"), submitted
    )
    event["trusted"] = trusted
    return event


async def record(service: Service, events: list[NewEvent]) -> dict[str, int]:
    """Commit the events, and give the receipt."""
    accepted = await service.recorder.record(events)
    duplicates = len(events) - len(accepted)
    metrics.count_events([event["event"] for event in accepted], duplicates)
    return {"accepted": len(accepted), "duplicates": duplicates}


def _check_browser(caller: Caller, behaviors: Behaviors, events: list[PostedEvent]) -> None:
    if len(events) > MAX_BROWSER_EVENTS:
        raise HTTPException(413, f"A browser token posts up to {MAX_BROWSER_EVENTS} events at a time.")
    for event in events:
        caller.require_user(event["user_id"])
        if event["event"] in (behaviors.names[-1], REFUND):
            raise HTTPException(
                403, "A browser token cannot post purchases or refunds. Send them with a key."
            )
