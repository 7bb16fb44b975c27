"""The reply that every shelf gives, and the bookkeeping that goes with it."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, Field

from app.http.errors import invalid
from app.http.routing import Call
from app.http.shelf_options import ShelfOptions
from app.metrics import count_answer
from engine.recommender import Engine
from engine.rules import CursorError, Rules, Shelf


class Entry(BaseModel):
    item_id: str = Field(examples=["i4"])
    score: float = Field(description="Comparable within one reply only.", examples=[3.1])
    reason: str = Field(description="Why it is here, such as in_cart or trending.", examples=["similar_to"])
    related_item_id: str | None = Field(None, description="With similar_to and bought_with.", examples=["i9"])
    item: dict[str, Any] | None = Field(None, description="With `include=item`.", examples=[None])


class ShelfReply(BaseModel):
    user_id: str | None = Field(examples=["u1"])
    model_version: str | None = Field(description="Null before training.", examples=["20261103T020000Z"])
    items: list[Entry]
    recommendation_id: str = Field(description="Cite it in the events that this list leads to.")
    shelf: str = Field(examples=["recommend"])
    next_cursor: str | None = Field(description="Null on the last page.")
    fallback: bool = Field(description="There is no model yet, or it knows nothing of this shopper or item.")
    degraded: bool = Field(
        description="The database is down, and the shopper's latest events may be missing."
    )
    experiment: dict[str, str] | None = Field(None, description="Its `name`, and this user's `variant`.")


def answer(
    call: Call,
    kind: str,
    options: ShelfOptions,
    user_id: str | None,
    degraded: bool,
    engine: Engine,
    make: Callable[[Rules], Shelf],
) -> dict[str, Any]:
    """Make a shelf, count it, and put it in the shape of `ShelfReply`."""
    try:
        shelf = make(options.rules())
    except CursorError:
        place = "body" if call.scope["method"] == "POST" else "query"
        raise invalid((place, "cursor"), "pass the `next_cursor` of the last page, unchanged") from None
    count_answer(kind, shelf.fallback, degraded)
    name = options.shelf or kind
    return {
        "user_id": user_id,
        "model_version": engine.version,
        "items": shelf.items,
        "recommendation_id": call.service.impressions.record(name, engine.version, shelf.fallback),
        "shelf": name,
        "next_cursor": shelf.cursor,
        "fallback": shelf.fallback,
        "degraded": degraded,
    }
