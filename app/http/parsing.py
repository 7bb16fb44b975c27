"""From the bytes of a path segment, a query string or a body to validated values."""

import asyncio
from collections.abc import Callable
from functools import lru_cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin
from urllib.parse import parse_qsl, unquote_to_bytes

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.types import Receive

from app.http.errors import invalid, invalid_values
from app.http.fields import Batch

MAX_BODY_BYTES = 2 * 1024 * 1024
BODY_SECONDS = 30
MAX_QUERY_VALUES = 2000
MAX_CACHED_QUERY_BYTES = 512

Parser = Callable[[bytes], Any]


def segment_parser(name: str, annotation: Any) -> Parser:
    """Segments are decoded after the path is split, so an id may hold an encoded slash."""
    validate = TypeAdapter(annotation).validator.validate_python

    def parse(raw: bytes) -> Any:
        try:
            return validate(unquote_to_bytes(raw).decode())
        except UnicodeDecodeError:
            raise invalid(("path", name), "percent-encode it as UTF-8") from None
        except ValidationError as error:
            raise invalid_values(("path", name), error) from None

    return parse


def query_parser(model: type[BaseModel]) -> Parser:
    """A shop sends the same few query strings all day, so each is parsed once."""
    repeatable = {
        field.alias or name for name, field in model.model_fields.items() if _is_sequence(field.annotation)
    }

    def parse(raw: bytes) -> BaseModel:
        values: dict[str, Any] = {}
        for name, value in _pairs(raw):
            if name in repeatable:
                values.setdefault(name, []).append(value)
            elif name in values:
                raise invalid(("query", name), "give this parameter once")
            else:
                values[name] = value
        try:
            return model.model_validate(values)
        except ValidationError as error:
            raise invalid_values(("query",), error) from None

    cached = lru_cache(maxsize=256)(parse)
    return lambda raw: cached(raw) if len(raw) <= MAX_CACHED_QUERY_BYTES else parse(raw)


def body_parser(annotation: Any) -> Parser:
    """Validates JSON straight from bytes. No body at all reads as `{}`."""
    if batch := batch_of(annotation):
        return _batch_parser(*batch)
    validate = TypeAdapter(annotation).validator.validate_json

    def parse(raw: bytes) -> Any:
        try:
            return validate(raw or b"{}")
        except ValidationError as error:
            raise invalid_values(("body",), error) from None

    return parse


def batch_of(annotation: Any) -> tuple[Any, int] | None:
    """The element type and the limit of a body marked as a `Batch`."""
    for mark in getattr(annotation, "__metadata__", ()):
        if isinstance(mark, Batch):
            return get_args(get_args(annotation)[0])[0], mark.limit
    return None


async def read_body(receive: Receive, declared_length: bytes | None) -> bytes:
    """The whole body, refused as soon as it is known to be too large."""
    chunks, size = [], 0
    if int(declared_length or 0) <= MAX_BODY_BYTES:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while size <= MAX_BODY_BYTES:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise HTTPException(400, "The connection closed before the body ended.")
                    chunks.append(message["body"])
                    size += len(message["body"])
                    if size <= MAX_BODY_BYTES and not message.get("more_body"):
                        return b"".join(chunks)
        except TimeoutError:
            raise HTTPException(408, f"The body took more than {BODY_SECONDS} s to arrive.") from None
    raise HTTPException(413, "The body is larger than 2 MB. Send it in smaller requests.")


def _batch_parser(element: Any, limit: int) -> Parser:
    one = TypeAdapter(element).validator.validate_json
    many = TypeAdapter(Annotated[list[element], Field(max_length=limit)]).validator.validate_json

    def parse(raw: bytes) -> Any:
        is_array = raw.lstrip().startswith(b"[")
        try:
            return many(raw) if is_array else [one(raw)]
        except ValidationError as error:
            if is_array and _is_too_long(error):
                raise HTTPException(413, f"An array holds up to {limit:,} elements. Split it.") from None
            raise invalid_values(("body",) if is_array else ("body", 0), error) from None

    return parse


def _is_too_long(error: ValidationError) -> bool:
    faults = error.errors() if error.error_count() == 1 else []
    return [(fault["type"], fault["loc"]) for fault in faults] == [("too_long", ())]


def _pairs(raw: bytes) -> list[tuple[str, str]]:
    try:
        return parse_qsl(raw.decode(), True, errors="strict", max_num_fields=MAX_QUERY_VALUES)
    except ValueError:
        raise invalid(("query",), f"a query is UTF-8, with up to {MAX_QUERY_VALUES:,} values") from None


def _is_sequence(annotation: Any) -> bool:
    origin = get_origin(annotation)
    if origin in (Union, UnionType, Annotated):
        return any(_is_sequence(argument) for argument in get_args(annotation))
    return origin in (list, tuple, set, frozenset)
