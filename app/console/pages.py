"""What every console page shares: the sign-in check, forms, rendering, and refusals as pages."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints
from urllib.parse import parse_qs

from fastapi import APIRouter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from app.console.session import COOKIE, Session, read_cookie
from app.console.templating import templates
from app.http.fields import Strict
from app.http.parsing import query_parser, read_body
from app.http.routing import Call
from app.service import Service
from store.live.threads import UnavailableError

HOME = "/console"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src 'self' https: http:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",  # addresses hold user ids, and pictures come from other hosts
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Response]])


class Form(Strict):
    """A signed-in form. Its `csrf` has been checked before a handler sees it."""

    csrf: str


@dataclass
class Visit:
    """One request for a page."""

    request: Request
    service: Service
    session: Session | None

    @property
    def call(self) -> Call:
        """For doing what an API route does, by calling it."""
        return Call(self.service, self.request.scope)

    def render(self, template: str, status_code: int = 200, /, **values: Any) -> Response:
        page = templates.get_template(template).render(
            session=self.session, path=self.request.url.path, **values
        )
        return HTMLResponse(page, status_code, HEADERS)

    def redirect(self, path: str) -> Response:
        return RedirectResponse(HOME + path, 303, HEADERS)


class Pages(APIRouter):
    """Handlers take `(visit, asked)`, where `asked` is the query of a GET or the form of a POST."""

    def page(self, method: str, path: str, *, signed_in: bool = True) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            parse = query_parser(get_type_hints(handler)["asked"])

            async def endpoint(request: Request) -> Response:
                service = request.app.state.service
                visit = Visit(request, service, read_cookie(service.access, request.cookies.get(COOKIE, "")))
                if signed_in and visit.session is None:
                    return visit.redirect("/login")
                try:
                    return await handler(visit, parse(await _asked(visit, signed_in)))
                except HTTPException as refusal:
                    return visit.render("refusal.html", refusal.status_code, message=_in_words(refusal))
                except UnavailableError as outage:
                    return visit.render("refusal.html", 503, message=str(outage))

            self.add_api_route(HOME + path, endpoint, methods=[method], include_in_schema=False)
            return handler

        return register


async def _asked(visit: Visit, check_csrf: bool) -> bytes:
    request = visit.request
    if request.method == "GET":
        return bytes(request.scope["query_string"])
    body = await read_body(request.receive, request.headers.get("content-length", "0").encode())
    if check_csrf and visit.session:
        sent = parse_qs(body.decode("latin-1")).get("csrf", [""])[0]
        if not secrets.compare_digest(sent.encode(), visit.session.csrf.encode()):
            raise HTTPException(
                403, "This form is not from your current sign-in. Reload the page and try again."
            )
    return body


def _in_words(refusal: HTTPException) -> str:
    detail: Any = refusal.detail
    if isinstance(detail, str):
        return detail
    return " ".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in detail)
