"""Refusals. Each is a JSON object whose `detail` is a sentence, or for a 422 a list of faults."""

from fastapi import HTTPException
from pydantic import BaseModel, ValidationError

MAX_FAULTS_LISTED = 20

Location = tuple[str | int, ...]


class Refusal(BaseModel):
    detail: str


def invalid(location: Location, message: str) -> HTTPException:
    """A 422 for one value, such as `("body", 3, "item_id")`."""
    return HTTPException(422, [{"loc": location, "msg": message, "type": "value_error"}])


def invalid_values(location: Location, error: ValidationError) -> HTTPException:
    """A 422 for what pydantic found. It does not echo the input."""
    faults = error.errors(include_url=False, include_context=False, include_input=False)
    return HTTPException(
        422,
        [
            {
                "loc": (*location, *fault["loc"]),
                "msg": fault["msg"].removeprefix("Value error, "),
                "type": fault["type"],
            }
            for fault in faults[:MAX_FAULTS_LISTED]
        ],
    )


def unavailable(reason: str) -> HTTPException:
    """A 503 that invites a retry."""
    return HTTPException(503, reason, {"Retry-After": "1"})
