"""Data routes. FastAPI documents them; they run without its per-request dependency solving.

A handler is an async function whose parameters are filled by name: `call`, each `{segment}` of the path,
`query` (a `Strict` model) and `body`. It returns what orjson can write, a pydantic model, a Starlette
`Response`, or None for a 204, and refuses by raising `HTTPException`.
"""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, TypeVar, Unpack, get_type_hints

from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope

from app.http.access import Caller, Need
from app.http.fields import Strict
from app.http.parsing import body_parser, query_parser, read_body, segment_parser

if TYPE_CHECKING:
    from app.service import Service

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


class Call:
    """One request, as a handler sees it. Only a route that needs access has a `caller`."""

    __slots__ = ("caller", "headers", "reply_headers", "scope", "service", "status")
    caller: Caller

    def __init__(self, service: "Service", scope: Scope) -> None:
        self.service = service
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.reply_headers: list[tuple[bytes, bytes]] = []
        self.status = 0  # until the reply has begun


@dataclass
class Route:
    """A handler, who may call it and how its arguments are read."""

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    tag: str
    need: Need | None
    status: int = 200
    reply: Any = None
    documented: bool = True
    ignores_query: bool = False

    def __post_init__(self) -> None:
        self.hints = get_type_hints(self.handler, include_extras=True)
        segments = list(enumerate(self.path.split("/")))
        self.length = len(segments)
        self.literals = [(place, text.encode()) for place, text in segments if not text.startswith("{")]
        names = [(place, text[1:-1]) for place, text in segments if text.startswith("{")]
        self.variables = [(place, name, segment_parser(name, self.hints[name])) for place, name in names]
        self._query = query_parser(self.hints.get("query", Strict))
        self._body = body_parser(self.hints["body"]) if "body" in self.hints else None

    async def run(self, call: Call, segments: list[bytes], receive: Receive) -> Any:
        """Check access, then read the arguments, so that a stranger learns nothing and costs little."""
        arguments: dict[str, Any] = {"call": call} if "call" in self.hints else {}
        if self.need:
            access = call.service.access
            call.caller = await access.authorize(call.headers.get(b"authorization"), self.need)
        for place, name, parse in self.variables:
            arguments[name] = parse(segments[place])
        if self.need and "user_id" in arguments:
            call.caller.require_user(arguments["user_id"])
        query = self._query(b"" if self.ignores_query else call.scope["query_string"])
        if "query" in self.hints:
            arguments["query"] = query
        if self._body:
            arguments["body"] = self._body(await read_body(receive, call.headers.get(b"content-length")))
        return await self.handler(**arguments)


class Options(TypedDict):
    need: Need | None  # never implied, so that no route is left open by accident
    status: NotRequired[int]
    reply: NotRequired[Any]  # a model, for the docs only
    documented: NotRequired[bool]
    ignores_query: NotRequired[bool]  # where other software adds parameters of its own, such as ?ver=6.4


class Routes(list[Route]):
    """The routes of one resource."""

    def __init__(self, tag: str) -> None:
        self.tag = tag

    def get(self, path: str, **options: Unpack[Options]) -> Callable[[Handler], Handler]:
        return self._add("GET", path, options)

    def post(self, path: str, **options: Unpack[Options]) -> Callable[[Handler], Handler]:
        return self._add("POST", path, options)

    def put(self, path: str, **options: Unpack[Options]) -> Callable[[Handler], Handler]:
        return self._add("PUT", path, options)

    def patch(self, path: str, **options: Unpack[Options]) -> Callable[[Handler], Handler]:
        return self._add("PATCH", path, options)

    def delete(self, path: str, **options: Unpack[Options]) -> Callable[[Handler], Handler]:
        return self._add("DELETE", path, options)

    def _add(self, method: str, path: str, options: Options) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append(Route(method, path, handler, self.tag, **options))
            return handler

        return register


class Router:
    """Finds the route for a path that is still percent-encoded."""

    def __init__(self, routes: Iterable[Route]) -> None:
        self.routes = list(routes)
        self._by_shape: dict[tuple[int, bytes], list[Route]] = {}
        for route in sorted(self.routes, key=lambda route: len(route.variables)):
            self._by_shape.setdefault((route.length, route.literals[1][1]), []).append(route)

    def find(self, method: str, segments: list[bytes]) -> Route | None:
        """None if no route has this path; a 405 if only other methods do."""
        allowed = []
        for route in self._by_shape.get((len(segments), segments[1]), ()) if len(segments) > 1 else ():
            for place, text in route.literals:
                if segments[place] != text:
                    break
            else:
                if route.method == method or (route.method, method) == ("GET", "HEAD"):
                    return route
                allowed.append(route.method)
        if allowed:
            raise HTTPException(405, f"Use {' or '.join(allowed)}.", {"Allow": ", ".join(allowed)})
        return None
