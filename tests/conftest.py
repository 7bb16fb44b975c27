"""Fixtures. Asking for `storage`, or for anything built on it, runs a test on both storage set-ups."""

import os
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from tests.support.browser import chromium
from tests.support.nextbuy import Installation
from tests.support.servers import Postgres, Redis, throwaway
from tests.support.trained import train_once

# Test processes run side by side, a core each.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure where CI is set. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("NEXTBUY_")]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def postgres():
    """Shared. A test that stops or freezes a server makes its own, with `throwaway`."""
    with throwaway(Postgres) as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with throwaway(Redis) as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def storage(request):
    """The set-up's name. "postgres" comes with Redis."""
    return request.param


@pytest.fixture(scope="module")
def install(request, storage, tmp_path_factory):
    """Makes new, empty installations on this storage set-up: `install(cache_mb=1)`."""
    made = []

    def make(**values):
        if storage == "postgres":
            database_url = request.getfixturevalue("postgres").new_database()
            values = {
                "database_url": database_url,
                "redis_url": request.getfixturevalue("redis").url,
            } | values
        made.append(Installation(tmp_path_factory.mktemp(storage), **values))
        return made[-1]

    yield make
    for installation in made:
        installation.close()


@pytest.fixture
def installation(install):
    made = install()
    yield made
    made.close()


@pytest.fixture
def database(installation):
    return installation.database


@pytest.fixture
def embedded(tmp_path):
    """An installation on SQLite alone, for tests in which storage plays no part."""
    made = Installation(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="module")
def server(install):
    """Two workers with no data and no model, shared by a module's tests."""
    with install().serve(workers=2) as running:
        yield running


@pytest.fixture(scope="session")
def trained_shop(tmp_path_factory):
    """Set TRAINED_SHOP_DIR to keep it between runs."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    return train_once(Path(os.environ.get("TRAINED_SHOP_DIR") or shared / "trained-shop"))


@pytest.fixture(scope="module")
def trained_server(install, trained_shop):
    """Two workers with the trained shop, shared by a module's tests."""
    with trained_shop.install(install()).serve(workers=2) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def unique():
    """Makes ids that no other test on a shared server uses: `unique("guest")`."""
    suffix = uuid4().hex[:8]
    return lambda name: f"{name}-{suffix}"
