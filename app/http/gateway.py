"""What every request passes: its id, load shedding, errors as replies, and metrics."""

import logging
from collections.abc import Mapping
from time import perf_counter
from typing import Any

import orjson
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import logs, metrics
from app.http.errors import unavailable
from app.http.routing import Call, Router
from app.service import Service
from store.live.threads import UnavailableError

log = logging.getLogger(__name__)

# Probes and scrapes are answered whatever the load, and while the worker starts.
ALWAYS_OPEN = frozenset({b"/healthz", b"/readyz"})
NEVER_SHED = ALWAYS_OPEN | {b"/metrics"}
JSON_HEADERS = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]


class Gateway:
    """Runs data routes itself, and hands what they do not match to `pages`."""

    def __init__(self, service: Service, router: Router, pages: ASGIApp) -> None:
        self.service, self.router, self.pages = service, router, pages
        self._limit = service.settings.max_requests_in_flight

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.pages(scope, receive, send)
        began, call, route = perf_counter(), Call(self.service, scope), None
        call.reply_headers.append((b"x-request-id", logs.start_request(call.headers.get(b"x-request-id"))))
        self.service.requests_in_hand += 1
        try:
            segments = scope["raw_path"].split(b"/")
            route = self.router.find(scope["method"], segments)
            if self.service.requests_in_hand > self._limit or not self.service.is_started:
                self._turn_away(scope["raw_path"])
            reply = await route.run(call, segments, receive) if route else None
            if route is None or isinstance(reply, Response):
                await _relay(call, reply or self.pages, receive, send)
            else:
                await _send_json(call, 204 if reply is None else route.status, reply, send)
        except Exception as error:
            refusal = _as_refusal(error)
            if not call.status:
                call.reply_headers += _encoded(refusal.headers or {})
                await _send_json(call, refusal.status_code, {"detail": refusal.detail}, send)
        finally:
            self.service.requests_in_hand -= 1
            template, seconds = getattr(route or scope.get("route"), "path", "other"), perf_counter() - began
            metrics.observe_request(scope["method"], template, call.status, seconds)
            logs.log_request(scope["method"], template, call.status, seconds)

    def _turn_away(self, path: bytes) -> None:
        if not self.service.is_started and path not in ALWAYS_OPEN:
            raise unavailable("The server is starting.")
        if path not in NEVER_SHED:
            raise unavailable("The server has more requests than it can answer. Try again shortly.")


async def _send_json(call: Call, status: int, content: Any, send: Send) -> None:
    body, headers = b"", call.reply_headers
    if content is not None:
        body = orjson.dumps(content, _as_plain_data, orjson.OPT_SERIALIZE_NUMPY)
        headers = [*headers, *JSON_HEADERS, (b"content-length", b"%d" % len(body))]
    call.status = status
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def _relay(call: Call, application: ASGIApp, receive: Receive, send: Send) -> None:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            call.status = message["status"]
            message["headers"] = [*message.get("headers", ()), *call.reply_headers]
        await send(message)

    await application(call.scope, receive, send_with_headers)


def _as_plain_data(value: object) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError


def _as_refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, UnavailableError):
        return unavailable(str(error))
    log.error("A request failed", exc_info=error)
    return HTTPException(500, "Something went wrong. The log has the cause, under this reply's X-Request-ID.")


def _encoded(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers.items()]
