"""The requests that are timed."""

import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from app.demo.shop import ShopSize
from benchmarks.load import CONNECTIONS, SERIAL

WARM_USERS = 1_000
HEAVY_EVENTS = 10_000
HEAVY_USERS = [f"heavy{number}" for number in range(5)]
DISTINCT_REQUESTS = 1_000
RECOMMEND = "GET /recommend/{user}"
# Leaves a few dozen of 100,000 items.
NARROW = "brand=Corvane&attribute=colour%3DNavy&min_price=190&max_price=230&category=Outdoors"


class Request(NamedTuple):
    method: str
    path: str
    body: object = None


class Draws:
    """Seeded picks from a generated shop. Low numbers come up most, as in its log."""

    def __init__(self, size: ShopSize) -> None:
        self.size = size
        self.random = random.Random(0)
        self.users = [
            f"u{number}" for number in self.random.sample(range(size.users), min(size.users, WARM_USERS))
        ]

    def user(self) -> str:
        return self.random.choice(self.users)

    def item(self) -> str:
        return f"i{int(self.random.random() ** 2 * self.size.items)}"

    def items(self, count: int) -> list[str]:
        return [self.item() for _ in range(count)]

    def event(self, user_id: str | None = None, **fields: str) -> dict[str, str]:
        """By default from one of many other shoppers, so that the readers' histories keep their size."""
        shopper = user_id or f"writer{self.random.randrange(20_000)}"
        return {"user_id": shopper, "item_id": self.item(), "event": "view", **fields}


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable[[Draws], Request | list[Request]]
    connections: int = CONNECTIONS

    def requests(self, draws: Draws, headers: str) -> Iterator[bytes]:
        """Endless. They are made beforehand, so that making them is not timed."""
        made: list[bytes] = []
        while len(made) < DISTINCT_REQUESTS:
            step = self.make(draws)
            made += [encode(request, headers) for request in (step if isinstance(step, list) else [step])]
        return itertools.cycle(made)


def encode(request: Request, headers: str) -> bytes:
    body = b"" if request.body is None else orjson.dumps(request.body)
    content = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n" if body else ""
    return (
        f"{request.method} {request.path} HTTP/1.1\r\nHost: localhost\r\n{headers}{content}\r\n".encode()
        + body
    )


def _get(path: str, name: str | None = None, connections: int = CONNECTIONS) -> Case:
    return Case(
        name or f"GET {path}",
        lambda d: Request("GET", path.format(user=d.user(), item=d.item())),
        connections,
    )


def _send(name: str, body: Callable[[Draws], object] = lambda _: None) -> Case:
    method, path = name.partition(",")[0].split()
    return Case(name, lambda d: Request(method, path.format(item=d.item(), new=SERIAL), body(d)))


def _event_then_list(draws: Draws, user_id: Callable[[], str]) -> list[Request]:
    """A round of events, then those users' lists: by then the events have been answered."""
    users = [user_id() for _ in range(2 * CONNECTIONS)]
    events = [Request("POST", "/events", draws.event(user)) for user in users]
    return events + [Request("GET", f"/recommend/{user}") for user in users]


def _segment_view(draws: Draws) -> dict[str, object]:
    who = {"messageId": SERIAL, "userId": draws.event()["user_id"]}
    return {"type": "track", "event": "Product Viewed", "properties": {"product_id": draws.item()}, **who}


def _product(draws: Draws) -> dict[str, object]:
    return {
        "title": "Benchmark Mug",
        "brand": "Alderby",
        "categories": ["Kitchen"],
        "price": draws.random.randrange(99),
    }


# Groups run in this order: those that change the shop come last.
GROUPS: dict[str, list[Case]] = {
    "shelves": [
        _get("/recommend/{user}"),
        _get("/items/{item}/similar"),
        _get("/items/{item}/bought-together"),
        _send("POST /bought-together, 3 items", lambda d: {"item_ids": d.items(3)}),
        _get("/trending"),
        _get("/users/{user}/recently-viewed"),
        _get("/users/{user}/buy-again"),
        _send("POST /rerank, 200 items", lambda d: {"user_id": d.user(), "item_ids": d.items(200)}),
        _send(
            "POST /recommend, 10 events",
            lambda d: {"events": [{"item_id": item, "event": "view"} for item in d.items(10)]},
        ),
    ],
    "hard": [
        _get("/recommend/{user}?k=200"),
        _get("/recommend/{user}?" + NARROW, RECOMMEND + ", narrow filter"),
        _get("/recommend/{user}?include=item&max_per_brand=3"),
        _get("/recommend/{user}?model=dbmr"),
        _get("/recommend/{user}?model=dnclr"),
        _get(f"/recommend/{HEAVY_USERS[0]}", RECOMMEND + ", 10,000 events"),
        _get(f"/recommend/{SERIAL}", RECOMMEND + ", unknown user"),
        _send("POST /rerank, 1,000 items", lambda d: {"user_id": d.user(), "item_ids": d.items(1000)}),
    ],
    "reads": [
        *map(
            _get, ("/users/{user}", "/users/{user}/export", "/items/{item}", "/items", "/healthz", "/readyz")
        ),
        _send("POST /tokens", lambda d: {"user_id": d.user()}),
    ],
    "admin": [
        _get(path, connections=1)
        for path in (
            *("/status", "/metrics", "/models", "/training-runs", "/experiments", "/reports/attribution"),
            *("/console", "/console/models", "/console/shopper?id={user}", "/console/catalogue?q=tent"),
            *("/console/experiments", "/console/playground"),
        )
    ],
    "writes": [
        Case("POST /events, then GET /recommend/{user}", lambda d: _event_then_list(d, d.user)),
        Case("The same, 10,000 events", lambda d: _event_then_list(d, lambda: d.random.choice(HEAVY_USERS))),
        _send("POST /events, one", lambda d: d.event(event_id=SERIAL)),
        _send("POST /events, 100", lambda d: [d.event(event_id=SERIAL) for _ in range(100)]),
        _send("POST /webhooks/segment", _segment_view),
        _send("PATCH /items/{item}", lambda d: {"price": d.random.randrange(99)}),
        _send("POST /items, 100", lambda d: [{"item_id": f"new{n}", **_product(d)} for n in range(100)]),
        _send("PUT /items/new0", _product),
        _send("DELETE /items/new1"),
        _send("POST /users/{new}/merge", lambda d: {"into": d.event()["user_id"]}),
        _send("DELETE /users/{new}"),
    ],
}
