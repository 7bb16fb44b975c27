"""One user: their live state, the merge at login, and their rights over their data."""

from typing import Any

import orjson
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.responses import Response

from app.http.access import Need
from app.http.fields import Id, Strict
from app.http.routing import Call, Routes
from engine.history import VERBATIM_EVENTS
from store import users
from store.values import format_moment

routes = Routes("Users")


class UserQuery(Strict):
    limit: int = Field(50, ge=1, le=VERBATIM_EVENTS, description="How many recent events to show.")


class RecentEvent(BaseModel):
    item_id: str = Field(examples=["i9"])
    event: str = Field(examples=["cart"])
    timestamp: str | None = Field(examples=["2026-11-03T09:30:00Z"])


class User(BaseModel):
    user_id: str = Field(examples=["u1"])
    recent_events: list[RecentEvent]
    transition_weights: dict[str, dict[str, float]] = Field(
        description="For each behavior, the share of its items that came from each earlier one.",
        examples=[{"view": {"start": 1.0}, "cart": {"start": 0.25, "view": 0.75, "favorite": 0.0}}],
    )
    degraded: bool


class Merge(Strict):
    into: Id = Field(description="The account that the guest has logged in to.", examples=["u1"])
    guest_checkout: bool = Field(False, description="Confirms that an id with purchases is a guest's.")


@routes.get("/users/{user_id}", need=Need.READ_OWN, reply=User)
async def get_user(call: Call, user_id: Id, query: UserQuery) -> dict[str, Any]:
    """The user's recent events, newest first, and their current transition weights."""
    shopper, degraded = await call.service.shopper(user_id)
    return {
        "user_id": user_id,
        "recent_events": [
            {"item_id": item_id, "event": event, "timestamp": format_moment(at)}
            for item_id, event, at in reversed(shopper.rows()[-query.limit :])
        ],
        "transition_weights": call.service.engine.path_weights(shopper),
        "degraded": degraded,
    }


@routes.post("/users/{user_id}/merge", need=Need.WRITE, reply=dict[str, str | int])
async def merge_guest(call: Call, user_id: Id, body: Merge) -> dict[str, str | int]:
    """Join this guest's history to an account, and end the guest's tokens. Safe to repeat.

    Answers 409 if the guest looks like an account.
    """
    service = call.service
    purchase = None if body.guest_checkout else service.behaviors.names[-1]
    try:
        rewrite = await service.run(users.merge, service.database, user_id, body.into, refuse_event=purchase)
    except users.MergeRefusedError as refusal:
        raise HTTPException(409, str(refusal)) from None
    await service.recorder.publish(rewrite)
    return {"user_id": body.into, "merged_events": rewrite.events}


@routes.get("/users/{user_id}/export", need=Need.ADMIN, reply=dict[str, Any])
async def export_user(call: Call, user_id: Id) -> Response:
    """Everything stored about the user."""
    document = await call.service.run(lambda: orjson.dumps(users.export(call.service.database, user_id)))
    return Response(document, media_type="application/json", headers={"Cache-Control": "no-store"})


@routes.delete("/users/{user_id}", need=Need.ADMIN, reply=dict[str, int])
async def delete_user(call: Call, user_id: Id) -> dict[str, int]:
    """Remove the user and the guest ids merged into them. Their past cannot be imported again."""
    rewrite = await call.service.run(users.delete, call.service.database, user_id)
    await call.service.recorder.publish(rewrite)
    return {"deleted_events": rewrite.events}
