"""The catalogue: list, change and remove items, with no retraining."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints
from starlette.exceptions import HTTPException

from app.http.access import Need
from app.http.errors import invalid
from app.http.fields import Batch, Id, Strict
from app.http.routing import Call, Routes
from engine.items import Item
from store import catalogue
from store.catalogue import MAX_ATTRIBUTE_CHARS, MAX_ATTRIBUTES, MAX_CATEGORIES, MAX_LABEL_CHARS, TEXT_LIMITS
from store.journal import Change

MAX_BATCH = 1000
NO_NUL = r"^[^\x00]*$"  # Postgres cannot store it

routes = Routes("Items")
Result = TypeVar("Result")


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | int | float) else value


Text = Annotated[str, StringConstraints(pattern=NO_NUL)]
LabelText = Annotated[Text, StringConstraints(min_length=1, max_length=MAX_LABEL_CHARS)]
AttributeValue = Annotated[
    Text,
    StringConstraints(max_length=MAX_ATTRIBUTE_CHARS),
    BeforeValidator(_as_text, json_schema_input_type=str | float | bool),
]


class ItemFields(Strict):
    item_id: Id | None = Field(None, description="If given, it must be the one in the path.")
    title: Text | None = Field(None, max_length=TEXT_LIMITS["title"], examples=["Trail running shoe"])
    description: Text | None = Field(None, max_length=TEXT_LIMITS["description"])
    brand: Text | None = Field(None, max_length=TEXT_LIMITS["brand"], examples=["Acme"])
    categories: tuple[LabelText, ...] = Field((), max_length=MAX_CATEGORIES, examples=[["Sport", "Shoes"]])
    price: float | None = Field(None, ge=0, le=catalogue.MAX_PRICE, examples=[89.9])
    available: bool = True
    url: Text | None = Field(None, max_length=TEXT_LIMITS["url"])
    image_url: Text | None = Field(None, max_length=TEXT_LIMITS["image_url"])
    group_id: Id | None = Field(None, description="Shared by one product's sizes and colours.")
    attributes: dict[LabelText, AttributeValue | None] = Field(
        {}, max_length=MAX_ATTRIBUTES, description="Kept as text.", examples=[{"colour": "red"}]
    )

    def item(self, item_id: str) -> Item:
        attributes = {name: value for name, value in self.attributes.items() if value is not None}
        return replace(Item(**dict(self)), item_id=item_id, attributes=attributes)

    def patch(self, item_id: str) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True) | {"item_id": item_id}


class ItemWithId(ItemFields):
    item_id: Id = Field(examples=["i9"])


class Page(Strict):
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: Id | None = Field(None, description="The last page's `next_cursor`.")


class ItemPage(BaseModel):
    items: list[ItemWithId]
    next_cursor: str | None = Field(description="Null on the last page.")


class Saved(BaseModel):
    saved: int


@routes.post("/items", need=Need.WRITE, reply=Saved)
async def upsert_items(call: Call, body: Annotated[list[ItemWithId], Batch(MAX_BATCH)]) -> Saved:
    """List one item, or an array of up to 1,000. Each replaces the item with its id."""
    await _write(call, catalogue.upsert_items, [fields.item(fields.item_id) for fields in body])
    return Saved(saved=len({fields.item_id for fields in body}))


@routes.patch("/items", need=Need.WRITE, reply=Saved)
async def patch_items(call: Call, body: Annotated[list[ItemWithId], Batch(MAX_BATCH)]) -> Saved:
    """Change only the given fields of up to 1,000 items. If one is not listed, none is changed."""
    return Saved(saved=len(await _patch(call, [fields.patch(fields.item_id) for fields in body])))


@routes.get("/items", need=Need.READ, reply=ItemPage)
async def list_items(call: Call, query: Page) -> dict[str, Any]:
    """The catalogue in id order, unavailable items included."""
    service, limit = call.service, query.limit
    page = await service.run(
        catalogue.list_items, service.database, after=query.cursor or "", limit=limit + 1
    )
    cursor = page[limit - 1].item_id if len(page) > limit else None
    return {"items": [_shown(item) for item in page[:limit]], "next_cursor": cursor}


@routes.put("/items/{item_id}", need=Need.WRITE, reply=ItemWithId)
async def upsert_item(call: Call, item_id: Id, body: ItemFields) -> dict[str, Any]:
    """List an item, or replace it. Fields that are left out become empty."""
    item = body.item(_same_id(item_id, body))
    await _write(call, catalogue.upsert_items, [item])
    return _shown(item)


@routes.patch("/items/{item_id}", need=Need.WRITE, reply=ItemWithId)
async def patch_item(call: Call, item_id: Id, body: ItemFields) -> dict[str, Any]:
    """Change only the given fields. Attributes are merged, and null removes one."""
    [item] = await _patch(call, [body.patch(_same_id(item_id, body))])
    return _shown(item)


@routes.get("/items/{item_id}", need=Need.READ, reply=ItemWithId)
async def get_item(call: Call, item_id: Id) -> dict[str, Any]:
    """One listed item."""
    found = await call.service.run(catalogue.get_items, call.service.database, [item_id])
    if not found:
        raise _not_listed(item_id)
    return _shown(found[item_id])


@routes.delete("/items/{item_id}", need=Need.WRITE, status=204)
async def delete_item(call: Call, item_id: Id) -> None:
    """Take an item off every shelf until it is listed again. No event brings it back."""
    await _write(call, catalogue.delete_item, item_id)


async def _patch(call: Call, patches: list[dict[str, Any]]) -> list[Item]:
    try:
        return await _write(call, catalogue.patch_items, patches)
    except catalogue.UnknownItemError as error:
        raise _not_listed(*error.args) from None
    except catalogue.TooManyAttributesError as error:
        raise invalid(("body", "attributes"), f"item {error} would have over {MAX_ATTRIBUTES}") from None


async def _write(call: Call, change: Callable[..., Result], argument: object) -> Result:
    result = await call.service.run(change, call.service.database, argument)
    await call.service.refresh(Change.ITEMS)
    return result


def _same_id(item_id: str, body: ItemFields) -> str:
    if body.item_id not in (None, item_id):
        raise invalid(("body", "item_id"), "it differs from the id in the path")
    return item_id


def _not_listed(item_id: str) -> HTTPException:
    return HTTPException(404, f"The catalogue has no item {item_id!r}. List it with PUT /items/{{item_id}}.")


def _shown(item: Item) -> dict[str, Any]:
    return {name: getattr(item, name) for name in ItemFields.model_fields}
