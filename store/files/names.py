"""The names that shops' exports give to columns and events."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from engine.errors import NextbuyError
from engine.events import REFUND, REMOVE_FROM_CART

# For each field, the other names it goes by. Where a file has several, the earliest wins.
_GUEST = "user_pseudo_id anonymous_id visitor_id"
_ITEM = (
    "product_id sku product_sku variant_sku lineitem_sku variant_id article_id stock_code asin item product"
)
EVENT_FIELDS = {
    "user_id": f"customer_id shopper_id member_id client_id {_GUEST} user customer visitor",
    "anonymous_id": _GUEST,
    "item_id": _ITEM,
    "event": "event_type event_name behavior behavior_type behaviour action interaction type",
    "timestamp": "event_timestamp event_time datetime ts occurred_at created_at order_date invoice_date time "
    "event_date date",
    "event_id": "message_id",
    "quantity": "qty lineitem_quantity",
    "value": "revenue item_revenue line_total",
    "price": "unit_price item_price lineitem_price",
    "order_id": "transaction_id order_number invoice_no",
    "recommendation_id": "",
    "nextbuy_identity": "",
    "nextbuy_position": "",
    "nextbuy_guest_id": "",
    "nextbuy_trusted": "",
}
ITEM_FIELDS = {
    "item_id": f"{_ITEM} id",
    "title": "name product_name item_name product_title",
    "description": "product_description",
    "brand": "item_brand vendor manufacturer",
    "categories": "category item_category category_code product_type",
    "price": "unit_price variant_price regular_price",
    "available": "availability in_stock is_available",
    "url": "link product_url",
    "image_url": "image_link image_src image",
    "group_id": "item_group_id parent_id",
    "attributes": "",
    "nextbuy_listed_at": "",
    "nextbuy_deleted": "",
}
# Each name in a group stands for the one that the shop has among its behaviors.
EVENT_SYNONYMS = (
    "view view_item viewed product_viewed product_view item_view detail_view pv click",
    "favorite favourite fav wishlist add_to_wishlist product_added_to_wishlist",
    "cart add_to_cart added_to_cart add_to_basket basket product_added",
    "buy purchase purchased bought transaction order ordered order_completed",
    f"{REMOVE_FROM_CART} removed_from_cart product_removed",
    f"{REFUND} refunded order_refunded",
)
UNUSED = "-"


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


@dataclass(frozen=True)
class Layout:
    """The fields that an import reads, those it cannot do without, and the columns that a person chose."""

    fields: Mapping[str, str]
    required: Sequence[str]
    chosen: Mapping[str, str]

    def __post_init__(self) -> None:
        if unknown := self.chosen.keys() - self.fields.keys():
            public = ", ".join(name for name in self.fields if not name.startswith("nextbuy_"))
            raise NextbuyError(
                f"There is no field {min(unknown)!r}. Write --column FIELD=COLUMN, with one of: {public}."
            )

    def match(self, headers: Sequence[str]) -> dict[str, int]:
        """The column of each field that these headers have. A column serves one field unless chosen."""
        free = {plain(header): column for column, header in reversed([*enumerate(headers)]) if plain(header)}
        found = {
            field: headers.index(header) if header in headers else free[plain(header)]
            for field, header in self.chosen.items()
            if header != UNUSED and (header in headers or plain(header) in free)
        }
        for field, aliases in self.fields.items():
            columns = (free.get(plain(name)) for name in (field, *aliases.split()))
            column = next((column for column in columns if column not in (None, *found.values())), None)
            if column is not None and field not in self.chosen:
                found[field] = column
        return found

    def missing(self, headers: Sequence[str]) -> list[str]:
        found = self.match(headers)
        wanted = [*self.required, *(field for field, header in self.chosen.items() if header != UNUSED)]
        return [field for field in dict.fromkeys(wanted) if field not in found]

    def fault(self, headers: Sequence[str]) -> str | None:
        """Why these headers will not do, and the fix."""
        if missing := self.missing(headers):
            names = ", ".join(
                repr(self.chosen[field]) if field in self.chosen else field for field in missing
            )
            shown = ", ".join(repr(header[:40]) for header in headers[:30]) or "none"
            fix = f"Name it with --column {missing[0]}=COLUMN"
            fix += ", or give all rows one event, as in --event buy" if "event" in missing else ""
            return f"has no column for {names}. Its columns are: {shown}. {fix}."
        for column in self.match(headers).values():
            if headers.count(headers[column]) > 1:
                return f"has two columns named {headers[column]!r}. Rename or remove one."
        return None
