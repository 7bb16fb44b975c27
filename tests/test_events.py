"""POST /events, on two workers."""

import time
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from tests.support.nextbuy import encoded
from tests.support.processes import wait_until

NOON = 1_700_000_000


def event(user_id, item_id="i1", name="view", **fields):
    return {"user_id": user_id, "item_id": item_id, "event": name, **fields}


def receipt(accepted, duplicates=0):
    return {"accepted": accepted, "duplicates": duplicates}


def test_each_event_is_in_the_next_read_on_the_other_worker(server, unique):
    user, expected = unique("user"), []
    for number in range(40):
        writer, reader = server.clients[number % 2], server.clients[1 - number % 2]
        assert writer.track(user, f"i{number}") == receipt(1)
        expected.append((f"i{number}", "view"))
        assert reader.history(user) == expected


def test_concurrent_writers_read_their_own_writes_from_a_cold_cache(server, unique):
    def write_and_read(number):
        with server.connect() as writer, server.connect() as reader:
            for step in range(15):
                # Threads share users, so that one's load races another's write.
                user, item = unique(f"user{step}"), f"i{number}"
                writer.track(user, item)
                assert reader.history(user).count((item, "view")) == 1

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(write_and_read, range(6)))
    for client in server.clients:
        assert [len(client.history(unique(f"user{step}"))) for step in range(15)] == [6] * 15


def test_a_retried_batch_counts_once(server, unique):
    batch = [event(unique("user"), f"i{number}", event_id=f"e{number}") for number in range(100)]
    assert server.clients[0].ok("POST", "/events", batch) == receipt(100)
    assert server.clients[1].ok("POST", "/events", batch) == receipt(0, 100)
    assert len(server.clients[1].history(unique("user"))) == 100


def test_the_lines_of_one_order_may_share_an_id(server, unique):
    order = [event(unique("user"), item, "buy", event_id="order-1") for item in "abc"]
    assert server.client.ok("POST", "/events", order + order[:1]) == receipt(3, 1)


def test_identity_follows_the_submitted_values(server, unique):
    track, user = server.client.track, unique("user")
    assert [track(user, "bare")["accepted"] for _ in range(2)] == [1, 1]
    assert track(user, "dated", timestamp=NOON) == receipt(1)
    for same_instant in (NOON * 1000, NOON * 10**9, "2023-11-14T22:13:20", "2023-11-14T23:13:20+01:00"):
        assert track(user, "dated", timestamp=same_instant) == receipt(0, 1)
    assert track(user, "dated", timestamp=NOON, event_id="e") == receipt(1)
    assert track(user, "dated", timestamp=NOON + 1, event_id="e") == receipt(0, 1)


def test_a_fast_clock_counts_as_now_and_its_retry_is_still_a_duplicate(server, unique):
    user, ahead = unique("user"), int(time.time()) + 3600
    assert server.client.track(user, "early", timestamp=ahead) == receipt(1)
    assert server.client.track(user, "early", timestamp=ahead) == receipt(0, 1)
    server.client.track(user, "later")
    assert server.client.history(user) == [("early", "view"), ("later", "view")]


def test_optional_fields_are_stored(server, unique):
    details = {"event_id": "7", "quantity": 2, "value": 19.99, "order_id": "o'1\\", "recommendation_id": "r"}
    server.client.track(unique("user"), "i1", "buy", timestamp=NOON, **details | {"event_id": 7})
    (stored,) = server.client.ok("GET", f"/users/{unique('user')}/export")["events"]
    assert (
        stored
        == {"timestamp": "2023-11-14T22:13:20Z", "guest_id": None, "item_id": "i1", "event": "buy"} | details
    )


@pytest.mark.parametrize(
    "name", ["007", "Ü 1", "gid://shopify/Product/1", "a/merge", "%2F", "...", '"\\{},', "😀" * 255]
)
def test_any_id_works(server, name):
    server.clients[0].track(name, name)
    assert server.clients[1].history(name) == [(name, "view")]
    assert server.clients[1].ok("GET", f"/recommend/{encoded(name)}")["user_id"] == name


def test_a_json_integer_is_its_digits(server):
    server.client.track(123456789012345678901234567890, 7)
    assert server.client.history("123456789012345678901234567890") == [("7", "view")]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("user_id", bad) for bad in ("", ".", "..", "a\n", "a\x00", "a\x85", "x" * 256, 1.5, True, None)),
        ("item_id", ["i1"]),
        ("event", "click"),
        *(
            ("timestamp", bad)
            for bad in ("yesterday", 5, True, "1979-12-31T00:00:00Z", "2099-01-01T00:00:00Z")
        ),
        ("quantity", 0),
        ("value", -1),
        ("order_id", "\x00"),
        ("timestmap", NOON),
    ],
)
def test_one_invalid_event_refuses_all_and_is_named(server, unique, field, value):
    reply = server.client.post("/events", json=[event(unique("user")), event("u") | {field: value}])
    assert reply.status_code == 422
    assert [fault["loc"] for fault in reply.json()["detail"]] == [["body", 1, field]]
    assert server.client.history(unique("user")) == []


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[{]", b"null", b"\xff", b"[" * 100_000, b'{"user_id": "\\ud800"}'], ids=len
)
def test_a_malformed_body_is_refused(server, body):
    assert server.client.post("/events", content=body).status_code == 422


def test_limits(server, unique):
    with server.connect() as client:
        assert client.ok("POST", "/events", []) == receipt(0)
        assert client.ok("POST", "/events", [event(unique("user"))] * 1000) == receipt(1000)
        assert client.post("/events", json=[event("u")] * 1001).status_code == 413
        largest = orjson.dumps(event(unique("user"))).ljust(2 * 1024 * 1024)
        assert client.post("/events", content=largest).status_code == 200
        assert client.post("/events", content=largest + b" ").status_code == 413
        assert client.post("/events", content=iter([largest, b" "])).status_code == 413


def test_a_new_item_is_offered_at_once_here_and_soon_elsewhere(server, unique):
    server.clients[0].track(unique("user"), unique("item"))

    def is_offered(client):
        return unique("item") in client.recommend(unique("stranger"), k=200)

    assert is_offered(server.clients[0])
    wait_until(lambda: is_offered(server.clients[1]))


def test_a_refund_takes_back_a_purchase(server, unique):
    user, item = unique("user"), unique("item")
    server.client.track(user, item, "buy")
    assert item not in server.client.recommend(user, k=200)
    server.client.track(user, item, "refund")
    assert item in server.client.recommend(user, k=200)


def test_logs_hold_no_user_ids(server, unique):
    server.client.track(unique("private"), "i1")
    server.client.get(f"/recommend/{unique('private')}?k=0")
    assert "Ready" in server.log
    assert "private" not in server.log
