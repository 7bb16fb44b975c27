import numpy as np
import pytest

from app.housekeeping import tidy_models
from engine.events import DEFAULT_BEHAVIORS, HOUR, now
from engine.manifest import FORMAT, IDS_FILE, USER_FILE, BundleError, Manifest, seal
from store import users
from store.bundle_files import StorageError
from store.fences import Fence, put_fence
from store.registry import ModelStateError, UnknownModelError
from store.runs import training_run
from tests.support.operations import publish_copy


@pytest.fixture
def registry(installation):
    return installation.settings.registry(installation.database)


@pytest.fixture
def publish(registry, tmp_path):
    """Publishes the least that loads as a bundle."""
    (tmp_path / IDS_FILE).write_text('["a"]')
    np.save(tmp_path / USER_FILE, np.zeros(1, [("key", "<i8")]))
    seal(tmp_path, Manifest(version="", behaviors=DEFAULT_BEHAVIORS, snapshot_at=0, position=0))
    return lambda *versions, **options: [
        publish_copy(registry, tmp_path, version, **options) for version in versions
    ]


def on_disk(installation):
    return sorted(path.name for path in (installation.settings.data_dir / "models").glob("*"))


def test_a_refused_model_keeps_its_reason_and_no_files(installation, registry, publish):
    publish("v1")
    publish("v2", refusal="Worse than trending.")
    assert registry.live().version == "v1"
    assert (registry.get("v2").state, registry.get("v2").refusal) == ("refused", "Worse than trending.")
    assert on_disk(installation) == ["v1"]
    with pytest.raises(ModelStateError, match="refused"):
        registry.promote("v2")
    with pytest.raises(UnknownModelError):
        registry.promote("../v1")


def test_a_version_is_never_overwritten(registry, publish):
    publish("v1", position=1)
    with pytest.raises(ModelStateError, match="exists"):
        publish("v1", position=2)
    assert registry.load("v1").manifest.position == 1


def test_each_rollback_goes_further_back(registry, publish):
    publish("v1", "v2", "v3")
    assert [record.version for record in registry.lineage()] == ["v3", "v2", "v1"]
    assert [registry.rollback().version, registry.rollback().version] == ["v2", "v1"]
    with pytest.raises(ModelStateError, match="no earlier"):
        registry.rollback()


def test_a_pin_holds_until_it_is_released(registry, publish):
    publish("v1", "v2")
    assert registry.rollback().pinned
    assert publish("v3")[0].state == "stored"
    assert (registry.release().version, registry.live().pinned) == ("v1", False)
    assert (publish("v4")[0].state, registry.live().predecessor) == ("live", "v1")


def test_a_promotion_ends_the_pin_and_can_be_rolled_back(registry, publish):
    publish("v1", "v2", "v3")
    registry.rollback("v1")
    assert not registry.promote("v3").pinned
    assert not any(record.pinned for record in registry.kept())
    assert registry.rollback().version == "v1"
    assert [record.version for record in registry.lineage()] == ["v1"]


def test_pruning_spares_the_live_model_its_predecessor_and_those_in_use(installation, registry, publish):
    publish("v1", "v2", "v3", "v4", "v5", "v6", "v7")
    registry.rollback("v3")
    assert registry.prune(1, in_use={"v5"}) == ["v6", "v4", "v1"]
    assert on_disk(installation) == ["v2", "v3", "v5", "v7"]
    assert registry.prune(0) == ["v7", "v5"]
    with pytest.raises(ModelStateError, match="pruned"):
        registry.rollback("v7")


def test_what_would_not_serve_is_not_made_live(installation, registry, publish):
    installation.run("migrate")
    publish("damaged")
    publish("newer", format=FORMAT + 1)
    publish("foreign", behaviors=("view", "order"))
    publish("good")
    (registry.fetch("damaged") / IDS_FILE).write_text('["b"]')
    for version, error, cause in [
        ("damaged", BundleError, "checksum"),
        ("newer", BundleError, "Upgrade Nextbuy"),
        ("foreign", ModelStateError, "other behaviors"),
    ]:
        for make_live in (registry.promote, registry.rollback):
            with pytest.raises(error, match=cause):
                make_live(version)
    assert registry.live().version == "good"


def test_a_failed_upload_changes_nothing(installation, registry, publish):
    publish("v1")
    (installation.settings.data_dir / "models" / "v2").write_text("in the way")
    with pytest.raises(StorageError, match="NEXTBUY_MODEL_URL"):
        publish("v2")
    assert [record.version for record in registry.kept()] == on_disk(installation) == ["v1"]


def test_an_upload_is_removed_once_its_training_is_gone(installation, registry, publish, monkeypatch):
    def die(_version):
        raise KeyboardInterrupt

    monkeypatch.setattr(registry, "_complete_upload", die)
    (installation.settings.data_dir / "models" / "not-ours").mkdir(parents=True)
    with training_run(installation.database):
        with pytest.raises(KeyboardInterrupt):
            publish("v1")
        tidy_models(installation.settings, registry)
        assert on_disk(installation) == ["not-ours", "v1"]
    tidy_models(installation.settings, registry)
    assert (registry.live(), on_disk(installation)) == (None, ["not-ours"])


def test_embeddings_are_erased_a_day_after_a_deletion(installation, registry, publish):
    def versions_with_users():
        tidy_models(installation.settings, registry)
        return [version for version in on_disk(installation) if registry.load(version).users is not None]

    def fence(user_id, hours_ago, account_id=None):
        with installation.database.write() as connection:
            put_fence(connection, user_id, Fence(now() - hours_ago * HOUR, account_id))

    publish("v1", "v2", snapshot_at=now() - 48 * HOUR)
    publish("v3", snapshot_at=now() - 2 * HOUR)
    registry.rollback()
    users.delete(installation.database, "deleted just now")
    fence("merged", 30, "account")
    assert versions_with_users() == ["v1", "v2", "v3"]
    fence("deleted yesterday", 25)
    assert versions_with_users() == ["v3"]
    assert (registry.live().version, registry.live().pinned, registry.live().users_erased) == (
        "v2",
        True,
        True,
    )
