import json

import pytest

from tests.support.nextbuy import Installation
from tests.support.operations import Metrics, publish_copy, wait_for_version


@pytest.fixture(scope="module")
def server(trained_shop, tmp_path_factory):
    installation = trained_shop.install(Installation(tmp_path_factory.mktemp("models"), keep_models=20))
    with installation.serve(workers=2) as running:
        yield running
    installation.close()


@pytest.fixture
def publish(server, trained_shop, unique):
    registry = server.installation.settings.registry(server.installation.database)
    return lambda name, **options: (
        publish_copy(registry, trained_shop.bundle, unique(name), **options).version
    )


def test_over_http(server, publish):
    client = server.client
    first, second, refused = (
        publish("first"),
        publish("second"),
        publish("bad", refusal="Worse than trending."),
    )
    listed = {
        model["version"]: (model["state"], model["refusal"])
        for model in client.ok("GET", "/models")["models"]
    }
    assert listed[second] == ("live", None)
    assert listed[refused] == ("refused", "Worse than trending.")
    assert client.ok("GET", f"/models/{first}")["report"]["window"]["events"] > 0

    assert client.ok("POST", "/models/rollback")["live_model"]["version"] == first
    assert client.ok("GET", "/recommend/u0")["model_version"] == first
    held = publish("held")
    wait_for_version(server, first)
    assert client.ok("GET", "/status")["live_model"]["pinned"]
    assert Metrics(client)("model_pinned") == 1
    assert not client.ok("POST", "/models/release")["live_model"]["pinned"]
    assert Metrics(client)("model_pinned") == 0

    client.ok("POST", f"/models/{held}/promote")
    wait_for_version(server, held)
    assert second in client.ok("POST", "/models/prune", keep=0)["removed"]
    assert [client.post(f"/models/{name}/promote").status_code for name in (second, refused, "nil")] == [
        409,
        409,
        404,
    ]


def test_on_the_command_line(server, publish):
    run = server.installation.run
    first, second = publish("first"), publish("second")
    assert "pinned" in run("models", "rollback").stderr
    wait_for_version(server, first)
    assert [first, "live,", "pinned"] in [
        line.split()[:3] for line in run("models", "list").stdout.splitlines()
    ]
    run("models", "release")
    shown = json.loads(run("models", "show").stdout)
    assert (shown["version"], shown["pinned"]) == (first, False)
    third = publish("third")
    assert second in run("models", "prune", "--keep", 1).stderr
    assert "pruned" in run("models", "promote", second, check=False).stderr
    assert server.client.ok("GET", "/status")["live_model"]["version"] == third
    run("models", "promote", first)
    wait_for_version(server, first)
    assert "published" in run("models", "runs").stdout


def test_runs_and_their_gauges(server, trained_shop):
    client = server.client
    queued = client.ok("POST", "/training-runs")
    assert client.ok("GET", f"/training-runs/{queued['id']}") == queued == client.ok("POST", "/training-runs")
    newest, first = client.ok("GET", "/training-runs")["runs"]
    assert (newest, first["status"], first["version"]) == (queued, "published", trained_shop.version)
    assert [client.get(f"/training-runs/{bad}").status_code for bad in (99, "x", 2**63)] == [404, 422, 422]
    metrics = Metrics(client)
    assert metrics("last_training", result="published") == metrics("last_training") == 1
    assert metrics("last_training_duration_seconds") == first["seconds"] > 0
    assert metrics("model_age_seconds") > 0
    assert (metrics("model_loaded"), metrics("worker_up")) == (1, 0)
