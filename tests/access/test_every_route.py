"""What must hold on every route. The routes come from the application, so a new one is tested at once."""

import os
import re

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error

from app.http.application import ROUTES
from store.keys import Scope, create_key
from tests.support.nextbuy import KEY, encoded
from tests.support.processes import wait_until

EXAMPLES = int(os.environ.get("GENERATED_REQUESTS", 8))  # for each route, valid and invalid
OPEN = {"GET /healthz", "GET /readyz", "GET /nextbuy.js"}
FOR_BROWSERS = {
    "POST /events": {"user_id": "them", "item_id": "i1", "event": "view"},
    "GET /recommend/{user_id}": None,
    "POST /recommend": {"user_id": "them", "events": []},
    "GET /items/{item_id}/similar": None,
    "GET /items/{item_id}/bought-together": None,
    "POST /bought-together": {"user_id": "them", "item_ids": ["i1"]},
    "GET /trending": None,
    "GET /users/{user_id}": None,
    "GET /users/{user_id}/recently-viewed": None,
    "GET /users/{user_id}/buy-again": None,
    "POST /rerank": {"user_id": "them", "item_ids": ["i1"]},
}
FOR_READERS = {*FOR_BROWSERS, "GET /items", "GET /items/{item_id}", "GET /status", "GET /metrics"} - {
    "POST /events"
}
FOR_WRITERS = {
    "POST /events",
    "POST /webhooks/segment",
    "POST /items",
    "PATCH /items",
    "PUT /items/{item_id}",
    "PATCH /items/{item_id}",
    "DELETE /items/{item_id}",
    "POST /users/{user_id}/merge",
}
ODD_IDS = [
    "007",
    "Ü 1",
    "gid://shopify/Product/1",
    "商品",
    "a/similar",
    "a/merge",
    "similar",
    "100%",
    "a?b#c+d",
    "x" * 255,
]


def name(route):
    return f"{route.method} {route.path}"


GUARDED = [route for route in ROUTES if name(route) not in OPEN]


def ask(client, route, user_id="them"):
    """A request about one user, wherever this route takes one."""
    body = FOR_BROWSERS.get(name(route))
    takes_user = "user_id" in getattr(route.hints.get("query"), "model_fields", ())
    return client.request(
        route.method,
        re.sub(r"{\w+}", "i1", route.path.replace("{user_id}", user_id)),
        json=body and body | {"user_id": user_id},
        params={"user_id": user_id} if takes_user else None,
    )


def admitted(client, routes=GUARDED, **options):
    return {name(route) for route in routes if ask(client, route, **options).status_code not in (401, 403)}


@pytest.fixture(scope="module")
def shop(install, trained_shop):
    with trained_shop.install(install()).serve() as server:
        yield server


@pytest.mark.parametrize("key", [None, "wrong", "nbt_e30.forged", KEY[:-1]])
def test_a_missing_or_wrong_key_is_refused(shop, key):
    with shop.connect(key) as stranger:
        assert {name(route): ask(stranger, route).status_code for route in GUARDED} == dict.fromkeys(
            map(name, GUARDED), 401
        )


@pytest.mark.parametrize(
    ("scopes", "allowed"),
    [
        ([Scope.READ], FOR_READERS),
        ([Scope.WRITE], FOR_WRITERS),
        ([Scope.READ, Scope.WRITE], {*FOR_READERS, *FOR_WRITERS, "POST /tokens", "POST /tokens/guest"}),
    ],
)
def test_a_key_opens_the_routes_of_its_scopes_and_no_others(shop, scopes, allowed):
    _, key = create_key(shop.installation.database, "scoped", scopes)
    with shop.connect(key) as client:
        wait_until(lambda: client.get("/status").status_code != 401)
        assert admitted(client) == allowed


def test_a_token_opens_its_own_users_routes_and_nothing_of_anothers(shop):
    with shop.connect(shop.client.ok("POST", "/tokens", {"user_id": "me"})["token"]) as browser:
        assert admitted(browser, user_id="me") == set(FOR_BROWSERS)
        assert {ask(browser, route, "them").status_code for route in GUARDED} == {403}


def test_an_unknown_query_parameter_is_refused(shop):
    for route in GUARDED:
        reply = shop.client.request(route.method, re.sub(r"{\w+}", "1", route.path), params={"brnad": "x"})
        assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["query", "brnad"]), name(route)


@pytest.mark.parametrize("odd", ODD_IDS, ids=lambda odd: odd[:24])
def test_odd_ids_work_on_every_route(shop, odd):
    client, tried = shop.client, set()

    def call(method, path, body=None, **query):
        tried.add(f"{method} {path}")
        return client.ok(method, re.sub(r"{\w+}", encoded(odd), path), body, **query)

    def ids(reply):
        return [entry["item_id"] for entry in reply["items"]]

    assert call("PUT", "/items/{item_id}", {"title": "Odd"})["item_id"] == odd
    call("PATCH", "/items/{item_id}", {"price": 7})
    assert call("GET", "/items/{item_id}").items() >= {"item_id": odd, "title": "Odd", "price": 7}.items()
    for shelf in ("similar", "bought-together"):
        assert ids(call("GET", "/items/{item_id}/" + shelf, k=2, pin=[odd, "i200"]))[0] == "i200"
    client.track(odd, odd)
    assert ids(call("GET", "/users/{user_id}/recently-viewed")) == [odd]
    assert ids(call("GET", "/recommend/{user_id}", k=1, pin=odd)) == [odd]
    client.track(odd, odd, "buy")
    assert ids(call("GET", "/users/{user_id}/buy-again")) == [odd]
    assert odd not in ids(client.ok("GET", "/trending", user_id=odd, pin=odd))
    with shop.connect(client.ok("POST", "/tokens", {"user_id": odd})["token"]) as browser:
        assert browser.history(odd) == [(odd, "view"), (odd, "buy")]
    assert call("GET", "/users/{user_id}")["user_id"] == odd
    assert len(call("GET", "/users/{user_id}/export")["events"]) == 2
    assert (
        call("POST", "/users/{user_id}/merge", {"into": "account", "guest_checkout": True})["merged_events"]
        == 2
    )
    assert call("DELETE", "/users/{user_id}") == {"deleted_events": 2}
    call("DELETE", "/items/{item_id}")
    assert client.get(f"/items/{encoded(odd)}").status_code == 404
    assert tried == {name(route) for route in ROUTES if re.search("{(user|item)_id}", route.path)}


@pytest.mark.parametrize("bad", ["%00", "a%0Ab", "%FF", "x" * 256])
def test_a_bad_id_is_refused_on_every_route(shop, bad):
    for route in ROUTES:
        if route.variables:
            reply = shop.client.request(route.method, re.sub(r"{\w+}", bad, route.path))
            assert (reply.status_code, reply.json()["detail"][0]["loc"][0]) == (422, "path"), name(route)


def test_generated_requests_cause_no_server_error(shop):
    schema = schemathesis.openapi.from_dict(shop.client.ok("GET", "/openapi.json"))
    operations = [result.ok() for result in schema.get_all_operations()]
    assert {operation.label for operation in operations} == {
        name(route) for route in ROUTES if route.documented
    }
    for operation in operations:
        for mode in schemathesis.GenerationMode:
            _try(shop, operation, mode)
    assert "A request failed" not in shop.log


def _try(shop, operation, mode):
    if mode.is_negative and not (operation.body or operation.query or operation.path_parameters):
        return

    @given(operation.as_strategy(generation_mode=mode))
    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    def run(case):
        case.call_and_validate(
            shop.url, headers={"Authorization": f"Bearer {KEY}"}, checks=[not_a_server_error]
        )

    run()
