"""Training that dies, bundles that are damaged, and models that keep changing."""

import json
import resource
import subprocess

import pytest

from app.demo.shop import ShopSize, write_shop
from store.locks import Lock, wait_for_lock
from store.runs import latest_run
from tests.faults.traffic import IS_FULL, Traffic, private_megabytes
from tests.support.nextbuy import COMMAND, Installation
from tests.support.operations import (
    TRAINING_SECONDS,
    Metrics,
    Worker,
    copy_bundle,
    publish_copy,
    served_versions,
    training_child,
    wait_for_run,
    wait_for_version,
)
from tests.support.processes import wait_until

SWAPS = 20
OTHER_SHOPS = [ShopSize(events=1_500, users=60, items=50)] + IS_FULL * [
    ShopSize(events=30_000, users=1_000, items=3_000)
]
ROOM_LEFT_BYTES = 50_000
LEAK_MEGABYTES = 12


@pytest.fixture
def registry(site):
    installation = site.server.installation
    return installation.settings.registry(installation.database)


def truncate(file):
    file.write_bytes(file.read_bytes()[:-100])


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def write_a_newer_format(file):
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 999}))


DAMAGES = [
    (truncate, "dbmr_items.npy"),
    (flip_a_bit, "dnclr_user.onnx"),
    (write_a_newer_format, "manifest.json"),
]


@pytest.fixture
def good(site, registry, trained_shop, unique):
    """The version of a sound model that every worker serves."""
    version = publish_copy(registry, trained_shop.bundle, unique("good")).version
    wait_for_version(site.server, version)
    return version


@pytest.fixture
def publish_damaged(site, registry, trained_shop, tmp_path, unique):
    """Makes a damaged bundle live, and waits until every worker has turned it down."""

    def publish(damage, name):
        copy = copy_bundle(trained_shop.bundle, tmp_path, unique(damage.__name__))
        damage(copy / name)
        registry.publish(copy, refusal=None)
        wait_until(lambda: site.server.log.count(f'"version":"{copy.name}","cause"') == site.server.workers)

    return publish


def test_a_damaged_bundle_is_never_served(site, registry, good, publish_damaged):
    with Traffic(site.server, writes=False) as traffic:
        for damage, name in DAMAGES:
            registry.promote(good)
            publish_damaged(damage, name)
            traffic.go_on()
    assert traffic.statuses == {200}
    assert {answer["model_version"] for answer in traffic.lists} == {good}
    assert Metrics(site.server.client)("model_loaded") == 0
    with site.server.installation.serve() as restarted:
        assert served_versions(restarted) == {good}


def test_no_failed_training_disturbs_serving_or_the_next_run(site, registry, good, publish_damaged):
    server, installation = site.server, site.server.installation
    with Traffic(server, writes=False, pause=0.2) as traffic:
        full_disk = subprocess.run(
            [*COMMAND, "train"],
            env=installation.environment(),
            cwd=installation.folder,
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM_LEFT_BYTES, ROOM_LEFT_BYTES)),
        )
        assert (full_disk.returncode, latest_run(registry.database).status) == (1, "failed")
        assert "room" in full_disk.stderr
        assert "Traceback" not in full_disk.stderr

        with Worker(installation) as worker:
            run_id = server.client.ok("POST", "/training-runs")["id"]
            child = training_child(worker)
            wait_until(registry.has_leftovers, TRAINING_SECONDS, "training to be under way")
            child.kill()
            assert "killed" in wait_for_run(registry.database, run_id).detail
            assert Metrics(server.client)("last_training", result="failed") == 1

            publish_damaged(*DAMAGES[0])
            assert {answer["model_version"] for answer in traffic.lists} == {good}
            run = wait_for_run(registry.database, server.client.ok("POST", "/training-runs")["id"])
        assert run.status == "published", run.detail
        wait_for_version(server, run.version)
    assert not registry.has_leftovers()
    assert traffic.statuses == {200}


def train_another_shop(folder, size):
    """Its items have the same ids as the served shop's, in other rows."""
    installation = Installation(folder)
    installation.run("import", "events", write_shop(folder, size, seed=1).events)
    installation.run("train")
    return next((installation.settings.data_dir / "models").iterdir())


def test_swaps_fail_no_request_mix_no_ids_and_leak_no_memory(site, registry, trained_shop, tmp_path):
    def swap(number):
        # As a training does, or the server's tidying could take the upload for an abandoned one.
        with wait_for_lock(registry.database, Lock.TRAINING):
            version = publish_copy(registry, bundles[number % len(bundles)], f"swap-{number}").version
        wait_for_version(server, version)

    def mapped_versions():
        paths = {region.path for process in server.family() for region in process.memory_maps()}
        return {path.split("/")[-2] for path in paths if "/models/" in path and ".npy" in path}

    server, known_lists = site.server, {}
    bundles = [
        trained_shop.bundle,
        *(train_another_shop(tmp_path / str(size.items), size) for size in OTHER_SHOPS),
    ]
    warm_up = 2 * len(bundles)
    for number in range(warm_up):
        swap(number)
        for user_id in Traffic.READERS:
            known_lists[number % len(bundles), user_id] = server.client.recommend(user_id, model="dbmr")
    assert len(set(map(tuple, known_lists.values()))) == len(known_lists)

    with Traffic(server, writes=False, model="dbmr") as traffic:
        before = private_megabytes(server)
        for number in range(warm_up, warm_up + SWAPS):
            swap(number)
            traffic.go_on(8)
    assert traffic.statuses == {200}
    for answer in traffic.lists:
        kind = int(answer["model_version"].removeprefix("swap-")) % len(bundles)
        assert [item["item_id"] for item in answer["items"]] == known_lists[kind, answer["user_id"]]
    assert len({answer["model_version"] for answer in traffic.lists}) == SWAPS + 1
    wait_until(lambda: mapped_versions() == {registry.live().version}, what="old bundles to be unmapped")
    after = private_megabytes(server)
    print(f"Private memory: {before:.0f} MB before the swaps, {after:.0f} MB after")
    assert after - before < LEAK_MEGABYTES
