"""The state cache, with workers in this process whose followers move only when a request makes them."""

import asyncio
from contextlib import asynccontextmanager

import pytest
import sqlalchemy as sa

from app.metrics import counted
from app.service import Service
from engine.items import Item
from store import users
from store.events import append
from store.live.redis_cache import RedisCache
from store.schema.log import events, head
from store.values import user_digest
from tests.support.nextbuy import Installation

PAST = 1_700_000_000_000_000


@pytest.fixture
def with_redis(tmp_path, postgres, redis):
    installation = Installation(tmp_path, database_url=postgres.new_database(), redis_url=redis.url)
    yield installation
    installation.close()


@pytest.fixture(autouse=True)
def _patient_with_a_busy_machine(monkeypatch):
    monkeypatch.setattr("store.live.redis_cache.TIMEOUT_SECONDS", 30)
    monkeypatch.setattr("store.live.follower.POLLS_OF_PATIENCE", 120)


@asynccontextmanager
async def workers(installation, count=2):
    assert installation.database
    services = [Service(installation.settings) for _ in range(count)]
    for service in services:
        await service.start()
        if service.redis:
            await service.redis.trim_marks(service.follower.position)
    try:
        yield services
    finally:
        for service in services:
            await service.close()


def view(item_id, user_id="u"):
    return {
        "user_id": user_id,
        "item_id": item_id,
        "event": "view",
        "at": PAST,
        "identity": None,
        "trusted": True,
    }


async def seen(service, user_id="u"):
    shopper, degraded = await service.shopper(user_id)
    assert not degraded
    return sorted(item_id for item_id, _, _ in shopper.rows())


def lookups(source):
    return counted.get_sample_value("nextbuy_state_lookups_total", {"source": source}) or 0


async def saved_key(redis, user_id="u"):
    async with asyncio.timeout(30):
        while not (keys := redis.client.keys(f"*{user_digest(user_id)}")):
            await asyncio.sleep(0.01)
    return keys[0]


def test_a_write_is_read_on_another_worker_before_it_polls(installation):
    async def scenario():
        async with workers(installation) as (writer, reader):
            assert await seen(reader) == []
            await writer.recorder.record([view("a")])
            assert await seen(reader) == ["a"]
            await writer.recorder.record([view("b"), *(view("b", f"crowd{number}") for number in range(100))])
            assert await seen(reader) == ["a", "b"]

    asyncio.run(scenario())


def test_a_write_that_overtakes_a_load_counts_once(installation):
    async def scenario():
        async with workers(installation, 1) as (worker,):
            for number in range(20):
                user = f"u{number}"
                await asyncio.gather(
                    seen(worker, user), worker.recorder.record([view("a", user)]), seen(worker, user)
                )
                assert await seen(worker, user) == ["a"]

    asyncio.run(scenario())


def test_ever_new_users_stay_within_the_budget(tmp_path):
    async def scenario():
        async with workers(Installation(tmp_path, cache_mb=1), 1) as (worker,):
            await worker.recorder.record([view("a")])
            assert await seen(worker) == ["a"]
            for start in range(0, 3000, 100):
                await asyncio.gather(*(seen(worker, f"new{start + number}") for number in range(100)))
            assert 2**19 < worker.shoppers.nbytes <= 2**20
            before = lookups("sql")
            assert await seen(worker) == ["a"]
            assert lookups("sql") == before + 1
            worker.shop.list_items(Item(f"listed{number}") for number in range(5000))
            await seen(worker, "one more")
            assert 2**18 < worker.shoppers.nbytes <= 2**19

    asyncio.run(scenario())


def test_a_restored_database_resets_a_running_worker(installation):
    async def scenario():
        async with workers(installation, 1) as (worker,):
            await worker.recorder.record([view("a"), view("b")])
            assert await seen(worker) == ["a", "b"]
            with installation.database.write() as connection:
                connection.execute(events.delete().where(events.c.item_id == "b"))
                connection.execute(
                    head.update().values(position=sa.select(sa.func.max(events.c.id)).scalar_subquery())
                )
            await worker.follower.catch_up()
            await worker.recorder.record([view("c")])
            assert await seen(worker) == ["a", "c"]

    asyncio.run(scenario())


def test_redis_spares_the_database_until_a_history_is_stale(with_redis, redis):
    async def scenario():
        async with workers(with_redis, 3) as (first, second, third):
            await first.recorder.record([view("a", "shared")])
            await seen(first, "shared")
            key, before = await saved_key(redis, "shared"), lookups("redis")
            assert 0 < redis.client.ttl(key) <= 300
            assert await seen(second, "shared") == ["a"]
            assert lookups("redis") == before + 1

            await first.recorder.record([view("b", "shared")])
            assert await seen(third, "shared") == ["a", "b"]
            assert lookups("redis") == before + 1

            position = second.follower.position
            await first.recorder.record([view("a", "someone-else")])
            await seen(second, "bystander")
            assert second.follower.position == position

    asyncio.run(scenario())


def test_flushing_redis_changes_no_list(with_redis, redis):
    async def scenario():
        async with workers(with_redis) as (writer, reader):
            assert await seen(reader) == []
            await writer.recorder.record([view("a")])
            redis.client.flushall()
            assert await seen(reader) == await seen(writer) == ["a"]

    asyncio.run(scenario())


def test_a_writer_that_alone_has_lost_redis_waits_for_the_others_to_poll(with_redis, monkeypatch):
    monkeypatch.setattr("store.live.recorder.DOUBT_SECONDS", 600)
    monkeypatch.setattr("store.live.recorder.POLL_SECONDS", 600)

    async def scenario():
        async with workers(with_redis) as (writer, reader):
            writer.recorder.redis = RedisCache(f"unix://{with_redis.folder}/absent.sock", "cut-off")
            writing = asyncio.create_task(writer.recorder.record([view("a")]))
            while writer.recorder.redis.is_up and not writing.done():
                await asyncio.sleep(0.01)
            await reader.follower.catch_up()
            assert await seen(reader) == ["a"]
            assert not writing.done()

    asyncio.run(scenario())


def test_a_commit_that_redis_never_heard_of_arrives_with_the_next_poll(with_redis):
    async def scenario():
        async with workers(with_redis, 1) as (worker,):
            assert await seen(worker) == []
            append(with_redis.database, [view("a")])
            await worker.follower.catch_up()
            assert await seen(worker) == ["a"]

    asyncio.run(scenario())


def test_a_deletion_empties_redis_and_an_old_copy_is_not_believed(with_redis, redis):
    async def scenario():
        async with workers(with_redis) as (first, second):
            await first.recorder.record([view("a", "leaving")])
            await seen(first, "leaving")
            key = await saved_key(redis, "leaving")
            old_copy = redis.client.get(key)
            await first.recorder.publish(users.delete(with_redis.database, "leaving"))
            assert redis.client.get(key) is None
            redis.client.set(key, old_copy)
            assert await seen(second, "leaving") == []

    asyncio.run(scenario())
