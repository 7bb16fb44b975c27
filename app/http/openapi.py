"""The OpenAPI document. FastAPI writes it from stand-ins that have the routes' parameters."""

from collections.abc import Iterable
from importlib.metadata import version
from inspect import Parameter, Signature, getdoc
from typing import Annotated, Any

from fastapi import Body, FastAPI, Query, Security
from fastapi.security import HTTPBearer
from pydantic import Field

from app.http.errors import Refusal
from app.http.parsing import batch_of
from app.http.routing import Route

DESCRIPTION = """\
Send events, and ask for lists. Data routes need `Authorization: Bearer KEY`.

Ids are opaque text: percent-encode them in a path. A 503 comes with `Retry-After`, and can be tried again.
"""
REFUSALS = {
    401: "The key or token is missing or not valid.",
    403: "The key lacks the scope, or the token is for another user.",
    503: "The database is out, or the server is overloaded.",
}


def openapi_document(routes: Iterable[Route]) -> dict[str, Any]:
    described = FastAPI(title="Nextbuy", version=version("nextbuy"), description=DESCRIPTION)
    key = Security(
        HTTPBearer(scheme_name="key", description="An API key or, where allowed, a browser token.")
    )
    for route in routes:
        if route.documented:
            described.add_api_route(
                route.path,
                _stand_in(route),
                methods=[route.method],
                name=route.handler.__name__,
                description=_description(route),
                tags=[route.tag],
                status_code=route.status,
                response_model=route.reply,
                responses=_refusals(route),
                dependencies=[key] if route.need else [],
            )
    return described.openapi()


def _stand_in(route: Route) -> Any:
    annotations = {name: route.hints[name] for _, name, _ in route.variables}
    if query := route.hints.get("query"):
        annotations["query"] = Annotated[query, Query()]
    if body := route.hints.get("body"):
        if batch := batch_of(body):
            element, limit = batch
            body = element | Annotated[list[element], Field(max_length=limit)]  # type: ignore[valid-type]
        annotations["body"] = Annotated[body, Body()]

    def stand_in() -> None: ...

    parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, annotation=hint) for name, hint in annotations.items()
    ]
    stand_in.__dict__["__signature__"] = Signature(parameters)
    return stand_in


def _description(route: Route) -> str:
    text = getdoc(route.handler) or ""
    if route.need:
        text += f"\n\nNeeds a key with the scope {' and '.join(sorted(route.need.scopes))}"
        text += ", or a browser token." if route.need.tokens else "."
    return text


def _refusals(route: Route) -> dict[int | str, dict[str, Any]]:
    reasons = dict(REFUSALS) if route.need else {}
    if "body" in route.hints:
        reasons[413] = "The body is over 2 MB, or the array is too long."
    return {status: {"model": Refusal, "description": reason} for status, reason in reasons.items()}
