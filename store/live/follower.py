"""Follows the log, so that this worker hears of everything that any process commits."""

import asyncio
import logging
import sqlite3
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property

import sqlalchemy as sa

from engine.errors import NextbuyError
from engine.events import SECOND
from store.database import Database
from store.journal import CHANGES_KEPT, Change, head_position
from store.live.batching import Batcher
from store.live.threads import Lane, Outage, UnavailableError
from store.reading import Logged, Reader, Tail

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
POLLS_OF_PATIENCE = 5
FIRST_RETRY_SECONDS = 0.5
LAST_RETRY_SECONDS = 10


class Subscription:
    """Runs a refresh after changes: one run at a time, one for many changes, and again if it fails."""

    def __init__(self, refresh: Callable[[], Awaitable[None]]) -> None:
        self.due = asyncio.Event()
        self._refresh = refresh
        self._running = asyncio.Lock()
        self._delay = FIRST_RETRY_SECONDS
        self._retry: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        try:
            async with self._running:
                await self._refresh()
        except Exception as error:
            if not isinstance(error, NextbuyError):  # those are logged where they arise
                log.exception("A refresh failed, and will be tried again")
            if self._retry:
                self._retry.cancel()
            self._retry = asyncio.get_running_loop().call_later(self._delay, self.due.set)
            self._delay = min(2 * self._delay, LAST_RETRY_SECONDS)
        else:
            self._delay = FIRST_RETRY_SECONDS

    async def keep_running(self) -> None:
        while await self.due.wait():
            self.due.clear()
            await self.run()


class Follower:
    """Everything up to `position` has been passed to the listeners, once and in order."""

    def __init__(self, database: Database, reader: Reader, outage: Outage) -> None:
        self.position = 0
        self.on_events: list[Callable[[list[Logged]], None]] = []
        self.on_rewrite: list[Callable[[str], None]] = []  # a merge or deletion, with the id's digest
        self.on_reset: list[Callable[[], None]] = []  # anyone's history may have changed
        self._database = database
        self._reader = reader
        self._outage = outage
        self._lane = Lane("follower", 1)
        self._subscriptions: dict[str, list[Subscription]] = defaultdict(list)
        self._catch_ups = Batcher(self._read_to_the_end)
        self._read_at = time.time()

    def subscribe(self, kind: Change, refresh: Callable[[], Awaitable[None]]) -> None:
        """Have `refresh` read again what it holds, soon after each change of this kind."""
        self._subscriptions[kind].append(Subscription(refresh))

    async def refresh(self, kind: Change) -> None:
        """Run the subscribers now, and wait for them."""
        for subscription in self._subscriptions[kind]:
            await subscription.run()

    async def start_at_the_end(self) -> None:
        self.position = await self._lane.run(self._head)

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for subscriptions in self._subscriptions.values():
                for subscription in subscriptions:
                    tasks.create_task(subscription.keep_running())
            while True:
                await self._catch_ups.submit(None)
                await asyncio.sleep(POLL_SECONDS)

    async def catch_up(self) -> None:
        """Apply all that was committed before this call, unless the database is out."""
        if not self._outage.ongoing and not self._is_at_the_end():
            await self._catch_ups.submit(None)

    def apply_own(self, first: int, last: int, events: list[Logged]) -> None:
        """Spare the read of this worker's own commit, if no other came before it."""
        if first == self.position + 1:
            self._apply(Tail(last, last, events, []))

    async def _read_to_the_end(self, waiting: list[None]) -> list[None]:
        try:
            end = None
            while end is None or self.position < end:
                after = self.position
                tail = await self._read_tail(after)
                # The database was restored from a backup, or changes that we missed may have been pruned.
                if tail.head < after or time.time() - self._read_at > CHANGES_KEPT / SECOND / 2:
                    self.position, end = tail.head, tail.head
                    self._notify([(kind, None) for kind in Change if kind != Change.USER])
                elif tail.position > self.position:
                    self._apply(tail)
                self._read_at = time.time()
                end = tail.head if end is None else end
        except (UnavailableError, sa.exc.DBAPIError) as error:
            self._outage.begin(error)
        else:
            self._outage.end()
        return waiting

    async def _read_tail(self, after: int) -> Tail:
        if self._database.is_sqlite:  # a file may be slow, but it does not go away
            return await self._lane.run(self._reader.tail, after)
        reading = asyncio.create_task(self._lane.run(self._reader.tail, after))
        # Counted in steps, so that a stall of our own loop is not taken for the database's.
        for _ in range(POLLS_OF_PATIENCE):
            await asyncio.wait([reading], timeout=POLL_SECONDS)
            if reading.done():
                return reading.result()
        reading.cancel()
        raise UnavailableError(f"No answer in {POLLS_OF_PATIENCE * POLL_SECONDS} s.")

    def _apply(self, tail: Tail) -> None:
        applied, self.position = self.position, tail.position
        events = tail.events
        if events and events[0][0] <= applied:  # our own commit was applied during the read
            events = [logged for logged in events if logged[0] > applied]
        if events:
            for listener in self.on_events:
                listener(events)
        self._notify(tail.changes)

    def _notify(self, changes: list[tuple[str, str | None]]) -> None:
        for kind, subject in changes:
            if kind == Change.USER:
                for on_rewrite in self.on_rewrite:
                    on_rewrite(str(subject))
            elif kind == Change.HISTORY:
                for on_reset in self.on_reset:
                    on_reset()
            for subscription in self._subscriptions.get(kind, ()):
                subscription.due.set()

    def _is_at_the_end(self) -> bool:
        """SQLite can say so in microseconds, much less than the hop to a thread."""
        if self._database.is_sqlite:
            with suppress(sqlite3.Error):
                return bool(
                    self._peephole.execute("SELECT position FROM log_head").fetchall() == [(self.position,)]
                )
        return False

    @cached_property
    def _peephole(self) -> sqlite3.Connection:
        return sqlite3.connect(str(self._database.url.database), isolation_level=None, timeout=0)

    def _head(self) -> int:
        with self._database.read() as connection:
            return head_position(connection)
