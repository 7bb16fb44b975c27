"""The write path: commit, then make sure that the next read on any worker sees it."""

import asyncio
import logging
import time
from collections.abc import Collection
from itertools import chain, islice

from engine.events import Event
from store.database import Database
from store.events import Commit, NewEvent, append
from store.live.batching import Batcher
from store.live.follower import POLL_SECONDS, Follower
from store.live.redis_cache import RedisCache
from store.live.threads import Lane, Outage, UnavailableError, why
from store.users import Rewrite
from store.values import user_digest

log = logging.getLogger(__name__)

MAX_WAITING_EVENTS = 50_000
COMMIT_SECONDS = 20
TRIM_SECONDS = 1
DOUBT_SECONDS = 2


class Recorder:
    def __init__(self, database: Database, follower: Follower, outage: Outage) -> None:
        self.redis: RedisCache | None = None
        self._database, self._follower, self._outage = database, follower, outage
        self._lane = Lane("commits", 1, outage)
        self._commits = Batcher(self._commit)
        self._waiting = 0

    async def record(self, events: list[NewEvent]) -> list[NewEvent]:
        """Commit the events, all or none, and return those that were new."""
        if self._waiting + len(events) > MAX_WAITING_EVENTS:
            raise UnavailableError(
                "Events are coming faster than the database stores them. Try again shortly."
            )
        self._waiting += len(events)
        try:
            return await self._commits.submit(events) if events else []
        finally:
            self._waiting -= len(events)

    async def publish(self, rewrite: Rewrite) -> None:
        """Make a committed merge or deletion visible."""
        if rewrite.user_ids:
            await self._publish(rewrite.user_ids, rewrite.position)
            if self.redis:
                await self.redis.forget(map(user_digest, rewrite.user_ids))

    async def tend_marks(self) -> None:
        """Keep Redis's set of recent writers small, and restore it after a flush or an outage."""
        while self.redis:
            await self._follower.catch_up()
            if not self._outage.ongoing:
                await self.redis.trim_marks(self._follower.position)
            await asyncio.sleep(TRIM_SECONDS if self.redis.is_up else POLL_SECONDS)

    async def _commit(self, requests: list[list[NewEvent]]) -> list[list[NewEvent]]:
        events = list(chain.from_iterable(requests))
        first, stored = await self._append(events)
        last = first + len(stored) - 1
        logged = [
            (
                position,
                Event(event["user_id"], event["item_id"], event["event"], event["at"], event["trusted"]),
            )
            for position, event in enumerate(stored, first)
            if event
        ]
        self._follower.apply_own(first, last, logged)
        # A duplicate's user too: its first copy may come from a worker that died before it could say so.
        await self._publish(
            {(kept or event)["user_id"] for kept, event in zip(stored, events, strict=True)}, last
        )
        outcomes = iter(stored)
        return [[event for event in islice(outcomes, len(request)) if event] for request in requests]

    async def _append(self, events: list[NewEvent]) -> Commit:
        try:
            async with asyncio.timeout(COMMIT_SECONDS):
                return await self._lane.run(append, self._database, events)
        except TimeoutError:
            log.error("A commit is waiting for a lock that another process holds")
            raise UnavailableError from None
        except UnavailableError as error:
            if not self._outage.ongoing:
                log.error("A commit failed", extra=why(error))
            raise

    async def _publish(self, user_ids: Collection[str], position: int) -> None:
        if self.redis:
            await self.redis.mark(user_ids, position)
            if not self.redis.is_up and time.monotonic() < self.redis.failed_at + DOUBT_SECONDS:
                # It may have failed for this worker alone, and the others still trust it. Let them poll.
                await asyncio.sleep(1.5 * POLL_SECONDS)
        if self._follower.position < position:
            await self._follower.catch_up()
