"""More load than a server can take, and more users than it can remember."""

import asyncio
import itertools
import json
import time
from collections import Counter
from statistics import mean

import sqlalchemy as sa

from store.schema.log import events
from tests.faults.traffic import IS_FULL, private_megabytes
from tests.support.nextbuy import KEY
from tests.support.trained import SIZE

IN_FLIGHT = 16
CONNECTIONS = 200
WAVES, REQUESTS_A_WAVE = (12, 25) if IS_FULL else (4, 4)
BATCH = 50
FLOOD_MEGABYTES = 20

SOAK_SECONDS = 900 if IS_FULL else 0
SOAK_STRETCHES = 15 if IS_FULL else 6
USERS_A_STRETCH = 1_800 if IS_FULL else 500
DRIFT_MEGABYTES = 4


async def flood(port, user_ids):
    """Each connection posts again as soon as it is answered. Counts (status, whether it has Retry-After)."""
    outcomes = Counter()

    async def press():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in range(REQUESTS_A_WAVE):
            user_id = next(user_ids)
            body = json.dumps(
                [{"user_id": user_id, "item_id": f"i{n}", "event": "view"} for n in range(BATCH)]
            )
            head = f"POST /events HTTP/1.1\r\nHost: shop\r\nAuthorization: Bearer {KEY}"
            writer.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
            status, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = dict(line.lower().split(": ", 1) for line in lines)
            await reader.readexactly(int(headers["content-length"]))
            outcomes[int(status.split()[1]), "retry-after" in headers] += 1
        writer.close()

    async with asyncio.timeout(300):
        await asyncio.gather(*(press() for _ in range(CONNECTIONS)))
    return outcomes


def test_overload_is_refused_and_not_queued(embedded):
    user_ids, outcomes, memory = (f"crowd-{number}" for number in itertools.count()), Counter(), []
    with embedded.serve(max_requests_in_flight=IN_FLIGHT) as server:
        for _ in range(WAVES):
            outcomes += asyncio.run(flood(server.port, user_ids))
            memory.append(private_megabytes(server))
        assert len(server.client.recommend("crowd-0")) == 20
    print(f"Replies: {dict(outcomes)}. Private memory by wave: {[round(size) for size in memory]} MB")
    assert outcomes.keys() == {(200, False), (503, True)}
    assert max(memory) - memory[0] < FLOOD_MEGABYTES
    with embedded.database.read() as connection:
        assert (
            connection.scalar(sa.select(sa.func.count()).select_from(events)) == BATCH * outcomes[200, False]
        )


def test_memory_levels_off_with_ever_new_users(site):
    """The quick form is too short for Redis's keys to expire, so there it only checks that each will."""
    server, redis = site.server, site.redis.client
    began, processes, cache = time.monotonic(), [], []
    for number in range(SOAK_STRETCHES * USERS_A_STRETCH):
        time.sleep(
            max(0, began + SOAK_SECONDS * number / (SOAK_STRETCHES * USERS_A_STRETCH) - time.monotonic())
        )
        user_id, client = f"newcomer-{number}", server.clients[number % 2]
        views = [
            {"user_id": user_id, "item_id": f"i{(number + n) % SIZE.items}", "event": "view"}
            for n in range(3)
        ]
        client.ok("POST", "/events", views)
        assert len(client.recommend(user_id)) == 20
        if (number + 1) % USERS_A_STRETCH == 0:
            processes.append(round(private_megabytes(server), 1))
            cache.append(round(redis.info("memory")["used_memory"] / 2**20, 2))
    print(f"After {time.monotonic() - began:.0f} s. Private memory: {processes} MB. Redis: {cache} MB")

    third = SOAK_STRETCHES // 3
    assert mean(processes[-third:]) - mean(processes[third:-third]) < DRIFT_MEGABYTES
    keys = redis.info("keyspace")["db0"]
    assert keys["expires"] == keys["keys"] > USERS_A_STRETCH
    if IS_FULL:
        assert mean(cache[-third:]) < 1.1 * mean(cache[third:-third])
