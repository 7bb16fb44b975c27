"""Killed processes, a database that is down, and a Redis that misbehaves."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psutil
import psycopg
import pytest

from store.values import user_digest
from tests.faults.traffic import ROUNDS, Traffic, expect_state, viewed
from tests.support.operations import Metrics
from tests.support.processes import PATIENCE_SECONDS, wait_until

REFUSAL_SECONDS = 2


def kill_a_worker(server):
    next(process for process in server.family() if "--multiprocessing-fork" in process.cmdline()).kill()
    server.find_workers()


def kill_the_server(server):
    server.kill()
    server.start()


@contextmanager
def killed(daemon):
    daemon.kill()
    yield
    daemon.start()


@contextmanager
def frozen(daemon):
    with daemon.frozen():
        yield


@contextmanager
def flushed(redis):
    redis.client.flushall()
    yield
    redis.client.flushall()


@contextmanager
def full(redis):
    redis.client.config_set("maxmemory", 1)
    try:
        yield
    finally:
        redis.client.config_set("maxmemory", 0)


@contextmanager
def restarted_from_an_old_dump(redis):
    redis.client.save()
    yield
    redis.kill()
    redis.start()
    (redis.folder / "dump.rdb").unlink()


@pytest.mark.parametrize("kill", [kill_a_worker, kill_the_server])
def test_a_killed_api_loses_nothing(site, kill):
    with Traffic(site.server) as traffic:
        for _ in range(ROUNDS):
            kill(site.server)
            traffic.go_on()
    traffic.audit()
    assert traffic.statuses <= {200, 503, None}


def test_a_killed_embedded_server_loses_nothing(embedded):
    with embedded.serve() as server, Traffic(server) as traffic:
        for _ in range(ROUNDS):
            kill_the_server(server)
            traffic.go_on()
    traffic.audit()
    assert None in traffic.statuses


@pytest.mark.parametrize("fault", [killed, frozen] * ROUNDS)
def test_without_postgres_writes_are_refused_and_reads_go_on(site, unique, fault):
    server, user_id = site.server, unique("shopper")
    with Traffic(server) as traffic:
        server.client.track(user_id, "i7")
        expect_state(server.clients, user_id, ["i7"])
        with fault(site.postgres):
            for client in server.clients:
                reply = client.post(
                    "/events", json={"user_id": unique("other"), "item_id": "i8", "event": "view"}
                )
                assert (reply.status_code, "retry-after" in reply.headers) == (503, True)
                assert reply.elapsed.total_seconds() < REFUSAL_SECONDS
                wait_until(
                    lambda client=client: client.ok("GET", "/readyz")["status"] == "degraded", REFUSAL_SECONDS
                )
                assert viewed(client, user_id) == ["i7"]
                for reader in (user_id, unique("stranger")):
                    answer = client.ok("GET", f"/recommend/{reader}")
                    assert (answer["degraded"], len(answer["items"])) == (True, 20)
            assert server.client.get("/models").status_code == 503
            metrics = Metrics(server.client)
            assert metrics("database_up") == 0 < metrics("answers_total", kind="degraded")
        traffic.go_on()
    for client in server.clients:
        wait_until(lambda client=client: not client.ok("GET", f"/recommend/{user_id}")["degraded"])
    server.installation.close()
    traffic.audit()
    assert {(reply.method, reply.status) for reply in traffic.replies} <= {
        ("GET", 200),
        ("POST", 200),
        ("POST", 503),
    }


@pytest.mark.parametrize("fault", [killed, frozen, flushed, full, restarted_from_an_old_dump] * ROUNDS)
def test_a_faulty_redis_fails_no_request_and_leaves_nothing_stale(site, unique, fault):
    (first, second), user_id = site.server.clients, unique("shopper")

    def is_shared_through_redis():
        """Leaves the user's state in Redis and the first worker, while the second has yet to read it."""
        nonlocal user_id
        user_id += "x"
        first.track(user_id, "i1")
        viewed(first, user_id)
        return any(site.redis.client.scan_iter(f"*{user_digest(user_id)}", count=10_000))

    with Traffic(site.server) as traffic:
        wait_until(is_shared_through_redis)
        with fault(site.redis):
            traffic.go_on()
            second.track(user_id, "i2")
            expect_state([first], user_id, ["i2", "i1"])
            first.track(user_id, "i3")
        traffic.go_on()
        expect_state([second, first], user_id, ["i3", "i2", "i1"])
    traffic.audit()
    assert traffic.statuses == {200}


def test_a_crash_between_commit_and_cache_update_leaves_nothing_stale(site, unique):
    """A trigger holds the commit until the server that sent it is dead, so it can tell no cache."""
    user_id, installation = unique("shopper"), site.server.installation
    with (
        installation.serve() as doomed,
        psycopg.connect(installation.settings.database_url, autocommit=True) as sql,
        Traffic(site.server) as traffic,
        ThreadPoolExecutor() as pool,
    ):
        doomed.client.track(user_id, "i1")
        expect_state([doomed.client, *site.server.clients], user_id, ["i1"])
        sql.execute("""
            CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
            CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON events INITIALLY DEFERRED
                FOR EACH ROW WHEN (NEW.event_id = 'held') EXECUTE FUNCTION hold();
            SELECT pg_advisory_lock(7)""")
        try:
            posting = pool.submit(doomed.client.track, user_id, "i2", event_id="held")
            wait_until(
                lambda: sql.execute("SELECT 1 FROM pg_locks WHERE objid = 7 AND NOT granted").fetchall()
            )
        finally:
            doomed.kill()
            sql.execute("SELECT pg_advisory_unlock(7)")
            sql.execute("DROP FUNCTION hold CASCADE")
        assert isinstance(posting.exception(), httpx.TransportError)
        expect_state(site.server.clients, user_id, ["i2", "i1"])
        assert site.server.client.track(user_id, "i2", event_id="held") == {"accepted": 0, "duplicates": 1}
    assert traffic.statuses == {200}


def test_an_embedded_server_on_a_full_disk_refuses_writes_and_recovers(embedded):
    with embedded.serve() as server, Traffic(server) as traffic:
        (process,) = server.family()
        unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (1, unlimited[1]))
        wait_until(lambda: sum(reply.status == 503 for reply in traffic.replies) > 20, PATIENCE_SECONDS)
        assert server.client.get("/readyz").status_code == 200
        process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
        traffic.go_on()
    traffic.audit()
    assert {(reply.method, reply.status) for reply in traffic.replies} == {
        ("GET", 200),
        ("POST", 200),
        ("POST", 503),
    }


def test_a_stopped_server_finishes_the_requests_that_it_has(embedded):
    with embedded.serve() as server, server.connect() as client:

        def slow_body():
            yield b'{"user_id": "u", "item_id": "i",'
            server.client.get("/healthz")
            server.process.terminate()
            wait_until(lambda: "Shutting down" in server.log)
            yield b'"event": "view"}'

        assert client.post("/events", content=slow_body()).json() == {"accepted": 1, "duplicates": 0}
        assert server.process.wait(PATIENCE_SECONDS) == 0
