"""Signing in and out, and the files that pages link to."""

from importlib.resources import files
from typing import Literal

from starlette.responses import Response

from app.console.pages import HOME, Form, Pages, Visit
from app.console.session import COOKIE, SESSION_SECONDS, new_cookie, read_ticket
from app.http.fields import Strict

STATIC_TYPES = {"console.css": "text/css", "playground.js": "text/javascript", "icon.svg": "image/svg+xml"}

pages = Pages()


class Key(Strict):
    key: str


class Ticket(Strict):
    ticket: str


@pages.page("GET", "/login", signed_in=False)
async def ask_for_key(visit: Visit, asked: Strict) -> Response:
    return visit.redirect("") if visit.session else visit.render("login.html", problem=None)


@pages.page("POST", "/login", signed_in=False)
async def sign_in(visit: Visit, asked: Key) -> Response:
    caller = visit.service.access.key(asked.key.strip().encode())
    if caller and caller.key_id and visit.service.access.is_admin(caller.key_id):
        return _signed_in(visit, caller.key_id, "")
    return visit.render("login.html", 401, problem="That is not an admin key.")


@pages.page("GET", "/enter", signed_in=False)
async def enter(visit: Visit, asked: Ticket) -> Response:
    if ticket := read_ticket(visit.service.access, asked.ticket):
        return _signed_in(visit, ticket.key_id, "/playground")
    return visit.render("login.html", 401, problem="That link has expired. Sign in with an admin key.")


@pages.page("POST", "/logout")
async def sign_out(visit: Visit, asked: Form) -> Response:
    response = visit.redirect("/login")
    response.delete_cookie(COOKIE, path=HOME)
    return response


@pages.get(HOME + "/static/{name}", include_in_schema=False)
async def static_file(name: Literal["console.css", "playground.js", "icon.svg"]) -> Response:
    content = files("app.console").joinpath("static", name).read_bytes()
    return Response(content, media_type=STATIC_TYPES[name], headers={"Cache-Control": "max-age=300"})


def _signed_in(visit: Visit, key_id: str, path: str) -> Response:
    response, request = visit.redirect(path), visit.request
    is_https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    cookie = new_cookie(visit.service.access, key_id)
    response.set_cookie(
        COOKIE, cookie, SESSION_SECONDS, path=HOME, secure=is_https, httponly=True, samesite="lax"
    )
    return response
