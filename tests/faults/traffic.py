"""Bounded load from a few shoppers who keep a ledger of what they were told."""

import itertools
import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from uuid import uuid4

import httpx
import sqlalchemy as sa

from store.schema.log import events
from tests.support.processes import PATIENCE_SECONDS, wait_until
from tests.support.trained import SIZE

IS_FULL = os.environ.get("FAULTS") == "full"
ROUNDS = 3 if IS_FULL else 1
STEPS = 200 if IS_FULL else 20
SHOPPERS = 4
RECOVERY_SECONDS = 5


class Reply(NamedTuple):
    """`status` is None if the connection broke."""

    method: str
    status: int | None
    body: dict


class Traffic:
    """Each shopper posts an event until it is acknowledged, as a careful client does, and reads between."""

    READERS = tuple(f"u{number}" for number in range(SHOPPERS))

    def __init__(self, server, writes=True, model="auto", pause=0.02):
        self.server, self.replies = server, []
        self.acknowledged, self.accepted = set(), Counter()
        self._writes, self._model, self._pause = writes, model, pause
        self._stop = threading.Event()
        self._users = [f"load-{uuid4().hex}" for _ in range(SHOPPERS)] if writes else self.READERS

    def __enter__(self):
        self._pool = ThreadPoolExecutor(SHOPPERS)
        self._shoppers = [self._pool.submit(self._shop, user_id) for user_id in self._users]
        try:
            self.go_on()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for shopper in self._shoppers:
            shopper.result()

    @property
    def statuses(self):
        return {reply.status for reply in self.replies}

    @property
    def lists(self):
        return [reply.body for reply in self.replies if (reply.method, reply.status) == ("GET", 200)]

    def go_on(self, steps=STEPS):
        """Wait until more writes have been acknowledged or, without writes, more lists served."""

        def progress():
            return len(self.acknowledged if self._writes else self.lists)

        goal = progress() + steps
        wait_until(lambda: progress() >= goal, PATIENCE_SECONDS, "traffic to be served")

    def audit(self):
        """No acknowledged event is lost, and none counts twice, however often it was sent."""
        with self.server.installation.database.read() as connection:
            stored = Counter(
                connection.scalars(sa.select(events.c.event_id).where(events.c.user_id.in_(self._users)))
            )
        assert self.acknowledged <= stored.keys()
        assert max(stored.values()) == max(self.accepted.values()) == 1

    def _shop(self, user_id):
        numbers = itertools.count()
        number = next(numbers)
        with self.server.connect() as client:
            while not self._stop.wait(self._pause):
                if self._writes and self._post(client, user_id, number):
                    number = next(numbers)
                self._send(client, "GET", f"/recommend/{user_id}?model={self._model}")

    def _post(self, client, user_id, number):
        event_id = f"{user_id}-{number}"
        event = {
            "user_id": user_id,
            "item_id": f"i{number % SIZE.items}",
            "event": "view",
            "event_id": event_id,
        }
        for _ in range(2 if number % 5 == 0 else 1):  # as if the reply had been lost
            reply = self._send(client, "POST", "/events", event)
            if reply.status == 200:
                self.acknowledged.add(event_id)
                self.accepted[event_id] += reply.body["accepted"]
        return event_id in self.acknowledged

    def _send(self, client, method, path, body=None):
        try:
            answer = client.request(method, path, json=body)
            reply = Reply(method, answer.status_code, answer.json())
        except httpx.TransportError:
            reply = Reply(method, None, {})
        self.replies.append(reply)
        return reply


def viewed(client, user_id):
    """What a worker's cached state says a user has viewed, newest first."""
    return [item["item_id"] for item in client.ok("GET", f"/users/{user_id}/recently-viewed")["items"]]


def expect_state(clients, user_id, item_ids):
    """Each worker has this state within the promised time. A request that began in time may end late."""
    deadline = time.monotonic() + RECOVERY_SECONDS
    for client in clients:
        while True:
            is_overdue, found = time.monotonic() > deadline, viewed(client, user_id)
            if found == item_ids:
                break
            assert not is_overdue, f"still {found} after {RECOVERY_SECONDS} s"
            time.sleep(0.05)


def private_megabytes(server):
    """Of all its processes, without the pages that they share."""
    return sum(process.memory_full_info().uss for process in server.family()) / 2**20
