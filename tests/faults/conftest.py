"""Servers of this suite's own, since it breaks them."""

from typing import NamedTuple

import pytest

from tests.support.nextbuy import Installation, Server
from tests.support.servers import Postgres, Redis, throwaway


class Site(NamedTuple):
    postgres: Postgres
    redis: Redis
    server: Server


@pytest.fixture(scope="package")
def _site(trained_shop, tmp_path_factory):
    with throwaway(Postgres) as postgres, throwaway(Redis) as redis:
        installation = Installation(
            tmp_path_factory.mktemp("faults"),
            database_url=postgres.new_database(),
            redis_url=redis.url,
            cache_mb=2,
            keep_models=3,
        )
        with trained_shop.install(installation).serve(workers=2) as server:
            yield Site(postgres, redis, server)
        installation.close()


@pytest.fixture
def site(_site):
    """Postgres, Redis and two workers with a trained shop, all running whatever the last test did."""
    for daemon in _site:
        daemon.start()
    _site.server.installation.close()  # its connections may have been cut
    return _site
