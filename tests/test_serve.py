"""`nextbuy serve`: what it answers before it has anything, and how it starts and ends."""

import itertools
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from openapi_spec_validator import validate

from app.demo.local import free_port
from tests.support.nextbuy import KEY, Installation
from tests.support.processes import is_alive, wait_until

SHOP = "https://shop.example"
EVENT = b'{"user_id": "u", "item_id": "i", "event": "view"}'


@pytest.fixture(scope="module")
def narrow_server(tmp_path_factory):
    installation = Installation(
        tmp_path_factory.mktemp("narrow"), max_requests_in_flight=1, cors_origins=SHOP
    )
    with installation.serve() as server:
        yield server


def begin_post(server):
    """A request that the server has taken up, and whose body is still to come."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = f"POST /events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\nExpect: 100-continue\r\n"
    connection.sendall(f"{head}Content-Length: {len(EVENT)}\r\n\r\n".encode())
    assert connection.recv(1000).startswith(b"HTTP/1.1 100")
    return connection


def test_an_empty_shop_answers(narrow_server):
    with narrow_server.connect(key=None) as anyone:
        assert anyone.ok("GET", "/healthz") == {"status": "ok"}
        assert anyone.ok("GET", "/readyz") == {"status": "ok", "model_version": None}
        assert anyone.head("/readyz").status_code == 200
        assert anyone.get("/recommend/nobody").status_code == 401
    reply = narrow_server.client.ok("GET", "/recommend/nobody")
    assert (reply["user_id"], reply["model_version"]) == ("nobody", None)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/nowhere", 404),
        ("/events", 405),
        ("/recommend/", 422),
        ("/recommend/%2E%2E", 422),
        ("/recommend/%FF", 422),
        ("/recommend/u?kk=5", 422),
        ("/recommend/u?k=5&k=6", 422),
        ("/recommend/u?brand=%FF", 422),
        ("/users/u/export?limit=1", 422),
    ],
)
def test_a_wrong_request_is_told_why(narrow_server, path, status):
    reply = narrow_server.client.get(path)
    assert (reply.status_code, bool(reply.json()["detail"]), "x-request-id" in reply.headers) == (
        status,
        True,
        True,
    )


@pytest.mark.parametrize("path", ["/nextbuy.js", "/healthz", "/readyz"])
def test_the_script_and_the_probes_ignore_a_query(narrow_server, path):
    reply = narrow_server.client.get(f"{path}?ver=6.4&ver=%FF")
    assert (reply.status_code, reply.text) == (200, narrow_server.client.get(path).text)


def test_the_reference_loads_only_pinned_files(narrow_server):
    tags = re.findall(r"<[^>]*https://[^>]*>", narrow_server.client.get("/docs").text)
    assert len(tags) == 2
    for tag in tags:
        assert re.search(r'@\d+\.\d+\.\d+/.* integrity="sha384-[\w+/]{64}" crossorigin', tag, re.DOTALL)
    assert narrow_server.client.get("/redoc").status_code == 404


def test_the_reference_is_valid_and_its_example_works(narrow_server):
    client = narrow_server.client
    document = client.ok("GET", "/openapi.json")
    validate(document)
    assert client.get("/docs").status_code == 200
    names = {
        parameter["name"] for parameter in document["paths"]["/recommend/{user_id}"]["get"]["parameters"]
    }
    assert names >= {"user_id", "k", "exclude", "model", "at"}
    assert (
        client.ok("POST", "/events", document["components"]["schemas"]["PostedEvent"]["examples"])["accepted"]
        == 1
    )


def test_only_listed_origins_get_cors(narrow_server):
    for origin, allowed in [(SHOP, SHOP), ("https://other.example", None)]:
        asked = {
            "Origin": origin,
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization",
        }
        assert (
            narrow_server.client.options("/events", headers=asked).headers.get("access-control-allow-origin")
            == allowed
        )


def test_past_its_limit_a_worker_sheds_requests_but_not_probes(narrow_server):
    with begin_post(narrow_server) as held:
        shed = narrow_server.client.get("/recommend/u")
        assert (shed.status_code, shed.headers["retry-after"]) == (503, "1")
        assert narrow_server.client.get("/readyz").status_code == 200
        held.sendall(EVENT)
        assert held.recv(1000).startswith(b"HTTP/1.1 200")
    with begin_post(narrow_server):
        pass  # a client that goes away gives its place back
    wait_until(lambda: narrow_server.client.get("/recommend/u").status_code == 200)


def test_a_port_in_use_is_a_clear_error(narrow_server, embedded):
    done = embedded.run("serve", "--port", narrow_server.port, check=False)
    assert done.returncode == 1
    assert "Choose another --host or --port" in done.stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_a_malformed_redis_address_is_a_clear_error(embedded, workers):
    done = embedded.run(
        "serve", "--port", free_port(), "--workers", workers, check=False, redis_url="127.0.0.1:1"
    )
    assert done.returncode == 1
    assert "NEXTBUY_REDIS_URL must look like redis://" in done.stderr
    assert "stack" not in done.stderr


def test_stopping_finishes_the_requests_in_hand(embedded):
    with embedded.serve() as server, begin_post(server) as held:
        server.process.terminate()
        wait_until(lambda: not server.answers())
        held.sendall(EVENT)
        assert held.recv(1000).startswith(b"HTTP/1.1 200")
        server.process.wait(60)
        assert '"level":"error"' not in server.log


def test_every_acknowledged_event_survives_a_kill(installation):
    acknowledged = []
    with installation.serve(workers=2) as server:

        def write(writer):
            with server.connect() as client, pytest.raises(httpx.TransportError):
                for number in itertools.count():
                    client.track("u", item := f"{writer}-{number}")
                    acknowledged.append(item)

        with ThreadPoolExecutor(4) as threads:
            writers = threads.map(write, range(4))
            try:
                wait_until(lambda: len(acknowledged) >= 100)
            finally:
                server.kill()
            list(writers)

        server.start()
        assert set(acknowledged) <= {
            event["item_id"] for event in server.client.ok("GET", "/users/u/export")["events"]
        }
        assert len(server.client.recommend("new", k=100)) == 100  # trends are replayed from the log

        family = server.family()
        server.process.kill()
        wait_until(lambda: not any(map(is_alive, family)), what="workers to follow their supervisor")
