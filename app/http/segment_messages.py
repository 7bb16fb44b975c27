"""The messages of Segment's e-commerce spec that matter here. Their other fields are passed over."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from app.http.fields import Id, Moment

VIEWED = "Product Viewed"
ADDED = "Product Added"
REMOVED = "Product Removed"
WISHED = "Product Added to Wishlist"
ORDERED = "Order Completed"
REFUNDED = "Order Refunded"

# A line's event id is the message's with the line's number, and must still be an id.
MAX_MESSAGE_ID_LENGTH = 240

_blank_is_absent = BeforeValidator(lambda value: None if value == "" else value)
OptionalId = Annotated[Id | None, _blank_is_absent]
Amount = Annotated[Annotated[float, Field(allow_inf_nan=False)] | None, _blank_is_absent]


class Product(BaseModel):
    product_id: OptionalId = None
    sku: OptionalId = None
    price: Amount = None
    quantity: Amount = None
    recommendation_id: OptionalId = None

    @model_validator(mode="after")
    def _is_named(self) -> Self:
        if not (self.product_id or self.sku):
            raise ValueError("give a product_id or a sku")
        return self


class Order(BaseModel):
    order_id: OptionalId = None
    products: list[Product] = []


class Message(BaseModel):
    user_id: OptionalId = Field(None, alias="userId")
    anonymous_id: OptionalId = Field(None, alias="anonymousId")
    message_id: Annotated[Id, Field(max_length=MAX_MESSAGE_ID_LENGTH)] = Field(alias="messageId")
    timestamp: Moment | None = None

    @model_validator(mode="after")
    def _has_a_sender(self) -> Self:
        if not (self.user_id or self.anonymous_id):
            raise ValueError("give a userId or an anonymousId")
        return self


class Identify(Message):
    type: Literal["identify"]


class ProductMessage(Message):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "type": "track",
                    "event": VIEWED,
                    "userId": "u1",
                    "messageId": "m1",
                    "properties": {"product_id": "i9"},
                }
            ]
        }
    )

    type: Literal["track"]
    event: str
    properties: Product


class OrderMessage(Message):
    type: Literal["track"]
    event: str
    properties: Order


class OtherMessage(BaseModel):
    """Anything else that a source sends."""

    type: str


def _kind(message: Any) -> str:
    kind, event = (message.get("type"), message.get("event")) if isinstance(message, dict) else (None, None)
    if kind == "track" and event in (VIEWED, ADDED, REMOVED, WISHED):
        return "product"
    if kind == "track" and event in (ORDERED, REFUNDED):
        return "order"
    return "identify" if kind == "identify" else "other"


AnyMessage = Annotated[
    Annotated[ProductMessage, Tag("product")]
    | Annotated[OrderMessage, Tag("order")]
    | Annotated[Identify, Tag("identify")]
    | Annotated[OtherMessage, Tag("other")],
    Discriminator(_kind),
]
