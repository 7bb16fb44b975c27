"""Types that requests share."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, GetPydanticSchema, PlainValidator, WithJsonSchema
from pydantic_core import core_schema

from store.values import ID_PATTERN, ID_RULE, MAX_ID_LENGTH, MOMENT_RULE, parse_moment


def _id_schema(_source: Any, _handler: Any) -> core_schema.CoreSchema:
    # Text, the usual case, is checked without a call into Python.
    text = core_schema.str_schema(max_length=MAX_ID_LENGTH, pattern=ID_PATTERN, strict=True)
    digits = core_schema.no_info_after_validator_function(str, core_schema.int_schema(strict=True))
    return core_schema.union_schema(
        [text, core_schema.chain_schema([digits, text])],
        mode="left_to_right",
        custom_error_type="id",
        custom_error_message=ID_RULE,
    )


Id = Annotated[
    str,
    GetPydanticSchema(_id_schema),
    WithJsonSchema({"type": "string", "minLength": 1, "maxLength": MAX_ID_LENGTH}),
]
Moment = Annotated[
    int,
    PlainValidator(parse_moment),
    WithJsonSchema({"type": ["string", "number"], "description": MOMENT_RULE}),
]


class Strict(BaseModel):
    """A query or a body. A mistyped name is refused; parsed queries are shared, so they are frozen."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Batch:
    """Marks a list body that may also be sent as one bare element: `Annotated[list[X], Batch(1000)]`."""

    limit: int
