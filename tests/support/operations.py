"""What tests of the worker, the registry and the metrics share."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from engine.events import now
from engine.manifest import read_manifest, seal
from store.runs import UNFINISHED, find_run
from tests.support.nextbuy import COMMAND
from tests.support.processes import PATIENCE_SECONDS, Daemon, wait_until

TRAINING_SECONDS = 5 * PATIENCE_SECONDS


class Worker(Daemon):
    """A real `nextbuy worker`."""

    def __init__(self, installation, **settings):
        super().__init__(installation.folder)
        self._environment = installation.environment(**settings)

    def launch(self, **options):
        return subprocess.Popen([*COMMAND, "worker"], env=self._environment, cwd=self.folder, **options)

    def answers(self):
        return "Worker started" in self.log


def copy_bundle(bundle, folder, version, **manifest):
    """A bundle under another version, as if it had just been trained."""
    copy = shutil.copytree(bundle, Path(folder, version))
    seal(copy, read_manifest(copy).model_copy(update={"version": version, "snapshot_at": now()} | manifest))
    return copy


def publish_copy(registry, bundle, version, refusal=None, **manifest):
    with tempfile.TemporaryDirectory() as scratch:
        return registry.publish(copy_bundle(bundle, scratch, version, **manifest), refusal=refusal)


def served_versions(server):
    return {client.ok("GET", "/recommend/u0")["model_version"] for client in server.clients}


def wait_for_version(server, version):
    wait_until(
        lambda: served_versions(server) == {version}, PATIENCE_SECONDS, f"every worker to serve {version}"
    )


def wait_for_run(database, run_id):
    """The run's record, once it has ended."""

    def ended():
        record = find_run(database, run_id)
        return record if record and record.status not in UNFINISHED else None

    return wait_until(ended, TRAINING_SECONDS, f"run {run_id} to end")


def training_child(daemon):
    """The `nextbuy train` process under a worker or a server, once there is one."""

    def found():
        return next((process for process in daemon.family() if "train" in process.cmdline()), None)

    return wait_until(found, PATIENCE_SECONDS, "training to start")


class Metrics:
    """One scrape. `metrics(name, label=value)` sums the samples that match."""

    def __init__(self, client):
        self.text = client.get("/metrics").raise_for_status().text
        self.samples = [
            sample for family in text_string_to_metric_families(self.text) for sample in family.samples
        ]

    def __call__(self, name, **labels):
        named = (sample for sample in self.samples if sample.name == f"nextbuy_{name}")
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())
