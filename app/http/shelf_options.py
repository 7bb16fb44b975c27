"""What a request may ask of any shelf. A GET takes these as query parameters, a POST in its body."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints, field_validator

from app.http.fields import Id, Moment, Strict
from engine.events import now
from engine.rules import Exclude, Filter, Label, Rules
from store.catalogue import MAX_ATTRIBUTE_CHARS, MAX_LABEL_CHARS
from store.values import effective_moment

MAX_K = 200
MAX_VALUES = 100  # of one filter, and of boosts
MAX_EXCLUDED_IDS = 1000
MAX_CURSOR_CHARS = 16_000
MIN_BOOST, MAX_BOOST = 0.001, 1000
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"

_BOOST = re.compile(r"([0-9]{0,4}\.?[0-9]{1,17}):(category|brand|item|attribute):(.+)", re.DOTALL)


def attribute_label(text: str) -> Label:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ValueError("an attribute is NAME=VALUE, such as colour=red")
    return f"attribute:{name}", value


def read_boost(text: str) -> tuple[Label, float]:
    if not (parts := _BOOST.fullmatch(text)) or not MIN_BOOST <= float(parts[1]) <= MAX_BOOST:
        raise ValueError(
            f"a boost is FACTOR:FIELD:VALUE, such as 2:brand:Acme. The factor is {MIN_BOOST} to {MAX_BOOST}, "
            "and the field is category, brand, item or attribute"
        )
    return attribute_label(parts[3]) if parts[2] == "attribute" else (parts[2], parts[3]), float(parts[1])


_LONGEST_RULE = StringConstraints(max_length=MAX_LABEL_CHARS + MAX_ATTRIBUTE_CHARS + 32)
LabelText = Annotated[str, StringConstraints(min_length=1, max_length=MAX_LABEL_CHARS)]
AttributeText = Annotated[str, _LONGEST_RULE, AfterValidator(lambda text: attribute_label(text) and text)]
BoostText = Annotated[str, _LONGEST_RULE, AfterValidator(lambda text: read_boost(text) and text)]


class ShelfOptions(Strict):
    k: int = Field(20, ge=1, le=MAX_K, description="How many items.")
    exclude: Exclude = Field(
        "bought", description="Leave out what the shopper bought, also has in the cart, or touched at all."
    )
    at: Moment | None = Field(None, description="The moment that ages and trends are measured from.")
    category: tuple[LabelText, ...] = Field((), max_length=MAX_VALUES, description="Any of these.")
    brand: tuple[LabelText, ...] = Field((), max_length=MAX_VALUES, description="Any of these.")
    attribute: tuple[AttributeText, ...] = Field(
        (), max_length=MAX_VALUES, description="NAME=VALUE. Each name must match, with any of its values."
    )
    min_price: float | None = Field(None, ge=0)
    max_price: float | None = Field(None, ge=0)
    exclude_id: tuple[Id, ...] = Field((), max_length=MAX_EXCLUDED_IDS, description="Items to leave out.")
    max_per_brand: int | None = Field(None, ge=1, le=1000)
    max_per_category: int | None = Field(None, ge=1, le=1000)
    boost: tuple[BoostText, ...] = Field(
        (), max_length=MAX_VALUES, description="FACTOR:FIELD:VALUE, such as `2:brand:Acme`."
    )
    pin: tuple[Id, ...] = Field((), max_length=MAX_K, description="Items to put first, if the rules allow.")
    cursor: str | None = Field(
        None, max_length=MAX_CURSOR_CHARS, description="The last page's `next_cursor`."
    )
    include: Literal["item"] | None = Field(None, description="`item` adds title, price and links.")
    shelf: str | None = Field(None, pattern=NAME_PATTERN, description="Your name for this shelf, in reports.")

    @field_validator("at")
    @classmethod
    def _is_not_far_ahead(cls, at: int | None) -> int | None:
        if at is not None:
            effective_moment(at, now())
        return at

    def rules(self) -> Rules:
        """The engine's form of these options."""
        rules = self._rules
        return rules if rules.at is None or rules.at <= now() else replace(rules, at=None)

    @cached_property
    def _rules(self) -> Rules:
        labels = (
            *(("category", name) for name in self.category),
            *(("brand", name) for name in self.brand),
            *map(attribute_label, self.attribute),
        )
        is_filtered = labels or self.min_price is not None or self.max_price is not None
        return Rules(
            k=self.k,
            exclude=self.exclude,
            at=self.at,
            filter=Filter(labels, self.min_price, self.max_price) if is_filtered else None,
            excluded_ids=self.exclude_id,
            max_per_brand=self.max_per_brand,
            max_per_category=self.max_per_category,
            boosts=tuple(map(read_boost, self.boost)),
            pinned_ids=self.pin,
            cursor=self.cursor or None,
            include_item=self.include is not None,
        )
