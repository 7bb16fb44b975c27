import json
import logging
import re
from contextvars import copy_context
from pathlib import Path

import pytest

from app import logs
from app.demo.local import free_port
from app.settings import Settings
from tests.support.nextbuy import KEY, Installation
from tests.support.operations import Metrics, publish_copy

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("monitoring"), log_level="debug").serve(workers=2) as running:
        yield running


def test_every_worker_reports_the_counts_of_all(server):
    before = Metrics(server.client)
    for number, client in enumerate(server.clients):
        for _ in range(2):
            client.track(f"shopper-{number}", "hat", "cart", event_id="1")
        for _ in range(3):
            client.recommend(f"shopper-{number}")
        client.ok("GET", "/healthz")  # a request is counted just after its reply
    for after in map(Metrics, server.clients):
        for expected, name, labels in [
            (2, "events_total", {"behavior": "cart"}),
            (2, "duplicate_events_total", {}),
            (6, "request_seconds_count", {"route": "/recommend/{user_id}", "status": "200"}),
            (6, "answers_total", {"kind": "fallback"}),
            (2, "state_lookups_total", {"source": "sql"}),
            (4, "state_lookups_total", {"source": "memory"}),
        ]:
            assert after(name, **labels) - before(name, **labels) == expected, name


def test_a_killed_servers_counts_are_swept_and_a_living_ones_are_not(server, embedded):
    def folder_of(running):
        return Path(running.family()[-1].environ()["PROMETHEUS_MULTIPROC_DIR"])

    with embedded.serve(workers=2) as other:
        abandoned = folder_of(other)
        other.kill()
        latest = folder_of(other.start())
        assert not abandoned.exists()
    assert (folder_of(server).exists(), latest.exists()) == (True, False)


def test_no_text_of_a_request_reaches_a_label_or_the_log(server):
    client = server.client
    client.track("private-user", "hat")
    client.recommend("private-user", shelf="private-shelf")
    client.get("/private-path/private-user")
    client.request("PROPFIND", "/recommend/private-user")
    client.post("/events", json={"user_id": "private-user", "item_id": "hat", "event": "private-event"})
    client.delete("/users/private-user")
    with server.connect("private-key") as stranger:
        assert stranger.get("/metrics").status_code == 401
    for text in (Metrics(client).text, server.log):
        assert "/users/{user_id}" in text
        assert not re.search(f"private|PROPFIND.*}} |{KEY}", text)


def test_log_lines_carry_the_request_id(server):
    made_up = server.client.get("/trending", headers={"X-Request-ID": 'a" b'}).headers["x-request-id"]
    assert (
        server.client.get("/trending", headers={"X-Request-ID": "trace-1"}).headers["x-request-id"]
        == "trace-1"
    )
    server.client.get("/healthz")
    lines = [json.loads(line) for line in server.log.splitlines() if line.startswith("{")]
    assert [line["request_id"] for line in lines if line.get("route") == "/trending"] == [made_up, "trace-1"]
    assert made_up.isalnum()


@pytest.mark.parametrize("formatter", [logs.JsonFormatter(), logs.TextFormatter()])
def test_an_error_is_logged_by_its_type_and_place_alone(formatter):
    def line(user_id):
        logs.start_request(b"trace-2")
        with pytest.raises(KeyError) as caught:
            {}[user_id]
        fault = (caught.type, caught.value, caught.tb)
        return formatter.format(
            logging.makeLogRecord({"msg": "Failed", "levelname": "ERROR", "exc_info": fault})
        )

    text = copy_context().run(line, "private-user")
    assert all(part in text for part in ("KeyError", "test_monitoring.py", "trace-2"))
    assert "private-user" not in text


def test_every_setting_is_documented():
    documented = set(re.findall(r"^\| `NEXTBUY_(\w+)`", (DOCS / "settings.md").read_text(), re.MULTILINE))
    assert documented == {name.upper() for name in Settings.model_fields}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("train_schedule", "0 0 31 2 *"),
        ("train_timezone", "Mars/Base"),
        ("log_level", "loud"),
        ("secrets_dir", "absent"),
    ],
)
def test_a_wrong_setting_is_named(embedded, name, value):
    done = embedded.run("doctor", check=False, **{name: value})
    assert done.returncode == 1
    assert f"NEXTBUY_{name.upper()}" in done.stderr


def test_doctor_creates_nothing_and_notices_a_mistyped_setting(embedded):
    assert "Did you mean NEXTBUY_REDIS_URL?" in embedded.run("doctor", reddis_url="x").stdout
    assert not list(embedded.settings.data_dir.glob("*"))


def test_doctor_names_what_is_down_and_no_password(embedded):
    place = f":hunter2@127.0.0.1:{free_port()}"
    done = embedded.run(
        "doctor", check=False, database_url=f"postgres://shop{place}/x", redis_url=f"redis://{place}"
    )
    assert done.returncode == 1
    assert re.findall(r"^fault.*(NEXTBUY_\w+)", done.stdout, re.MULTILINE) == [
        "NEXTBUY_REDIS_URL",
        "NEXTBUY_DATABASE_URL",
    ]
    assert "hunter2" not in done.stdout + done.stderr


def test_doctor_checks_the_model(installation, trained_shop):
    registry = installation.settings.registry(installation.database)
    publish_copy(registry, trained_shop.bundle, "v1")
    assert re.search(r"ok +Model: v1 is live", installation.run("doctor").stdout)
    (registry.fetch("v1") / "dbmr_items.npy").write_bytes(b"")
    done = installation.run("doctor", check=False)
    assert done.returncode == 1
    assert re.search(r"fault +Model: v1 does not load.*dbmr_items.npy.*rollback", done.stdout)
