"""Two machines, as two data folders, over one Postgres, one Redis and a local S3 server."""

import os
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from engine.manifest import USER_FILE
from tests.support.nextbuy import Installation
from tests.support.operations import publish_copy, served_versions, wait_for_version
from tests.support.processes import PATIENCE_SECONDS, Daemon, wait_until


class S3(Daemon):
    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def launch(self, **options):
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(self.port)]
        return subprocess.Popen(command, **options)

    def answers(self):
        try:
            return httpx.put(f"{self.url}/shop", trust_env=False).is_success
        except httpx.TransportError:
            return False

    def listing(self):
        return httpx.get(f"{self.url}/shop", trust_env=False).text


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """With made-up credentials, and nowhere else for a client to look for real ones."""
    for name in [
        name for name in os.environ if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy")
    ]:
        monkeypatch.delenv(name)
    server = S3(tmp_path)
    for name, value in {
        "ENDPOINT_URL": server.url,
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    with server:
        yield server


def test_replicas_share_everything_but_their_folders(s3, postgres, redis, trained_shop, tmp_path):
    shared = {
        "database_url": postgres.new_database(),
        "redis_url": redis.url,
        "model_url": "s3://shop/models",
    }
    trainer, *machines = (
        Installation(tmp_path / name, api_key=None, **shared) for name in ("trainer", "one", "two")
    )
    trained_shop.install(trainer)
    registry = trainer.settings.registry(trainer.database)

    def copies(name):
        return sorted(path.parent.name for machine in machines for path in machine.folder.rglob(name))

    with ExitStack() as stack:
        stack.callback(trainer.close)
        servers = [stack.enter_context(machine.serve()) for machine in machines]
        (key_file,) = tmp_path.rglob("api-key")
        for server in servers:
            server.client.headers["Authorization"] = f"Bearer {key_file.read_text().strip()}"
            assert served_versions(server) == {trained_shop.version}
        one, two = (server.client for server in servers)
        for writer, reader, item_id in ((one, two, "i5"), (two, one, "i6")):
            writer.track("shopper", item_id)
            assert reader.ok("GET", "/users/shopper/recently-viewed")["items"][0]["item_id"] == item_id
        assert one.recommend("u0", model="dbmr") == two.recommend("u0", model="dbmr")

        publish_copy(registry, trained_shop.bundle, "second")
        for server in servers:
            wait_for_version(server, "second")
        assert copies(USER_FILE) == [trained_shop.version] * 2 + ["second"] * 2

        (
            machines[0].settings.data_dir / "cache/bundles" / trained_shop.version / "dbmr_items.npy"
        ).write_bytes(b"")
        one.ok("POST", "/models/rollback")
        for server in servers:
            wait_for_version(server, trained_shop.version)

        one.ok("DELETE", "/users/u1")
        servers[1].stop()
        stack.enter_context(machines[1].serve(erase_after_hours=0))
        wait_until(
            lambda: not copies(USER_FILE) and USER_FILE not in s3.listing(), PATIENCE_SECONDS, "erasure"
        )
        wait_until(
            lambda: not any(USER_FILE in region.path for region in servers[0].family()[0].memory_maps())
        )
        assert served_versions(servers[0]) == {trained_shop.version}

        assert one.ok("POST", "/models/prune", keep=0) == {"removed": ["second"]}
        assert "second" not in s3.listing()
        s3.kill()
        with machines[0].serve() as restarted:
            assert restarted.client.ok("GET", "/readyz")["model_version"] == trained_shop.version
