"""Keeps a worker's `Shop`, its catalogue and its trends, in step with the database."""

import asyncio
from contextlib import suppress

from engine.shop import Shop
from store.catalogue import changed_items
from store.database import Database
from store.journal import Change, head_position
from store.live.follower import Follower
from store.live.threads import Lane, Outage, UnavailableError
from store.reading import Logged, Reader
from store.trends import Checkpoint, read_checkpoint, save_progress

CHECKPOINT_SECONDS = 30
CHECKPOINT_POSITIONS = 20_000


class ShopKeeper:
    def __init__(
        self, shop: Shop, database: Database, reader: Reader, follower: Follower, outage: Outage
    ) -> None:
        self._shop, self._database, self._reader, self._follower = shop, database, reader, follower
        self._lane = Lane("shop", 1, outage)
        self._items_revision = -1
        self._checkpoint: Checkpoint | None = None  # what the trends started from; None while they load
        follower.on_events.append(self._observe)
        follower.subscribe(Change.ITEMS, self.load_items)
        follower.subscribe(Change.HISTORY, self.load_trends)

    async def load_items(self) -> None:
        """Apply the catalogue's changes a slice at a time, so that requests go on between slices."""
        revision = await self._lane.run(self._head)
        after = self._items_revision if self._items_revision <= revision else -1  # else it was restored
        slices = changed_items(self._database, after, revision, brief=True)
        while changed := await self._lane.run(lambda: next(slices, None)):
            changed.apply_to(self._shop)
        self._items_revision = revision

    async def load_trends(self) -> None:
        """Start from the stored checkpoint, and replay the log from there to where the follower is."""
        stored = await self._lane.run(read_checkpoint, self._database)
        saved = await self._lane.run(stored.unpacked, self._shop.behaviors)
        self._checkpoint = None
        self._shop.load_trends(saved)
        position = stored.position
        while position < self._follower.position:
            tail = await self._lane.run(self._reader.tail, position, self._follower.position)
            self._shop.observe([event for _, event in tail.events])
            if tail.position <= position:
                raise UnavailableError("The log has been cut short.")
            position = tail.position
        self._checkpoint = stored._replace(trends=None)

    async def keep_checkpoint(self) -> None:
        """Bound the stretch of the log that a starting worker has to replay."""
        saved = self._follower.position if self._checkpoint is None else self._checkpoint.position
        while True:
            await asyncio.sleep(CHECKPOINT_SECONDS)
            position, start = self._follower.position, self._checkpoint
            if start and position >= max(saved, start.position) + CHECKPOINT_POSITIONS:
                with suppress(UnavailableError):
                    packed = await self._lane.run(self._shop.save_trends().packed)
                    progress = Checkpoint(position, start.revision, packed)
                    await self._lane.run(save_progress, self._database, progress)
                    saved = position

    def _observe(self, events: list[Logged]) -> None:
        if start := self._checkpoint:
            self._shop.observe([event for position, event in events if position > start.position])

    def _head(self) -> int:
        with self._database.read() as connection:
            return head_position(connection)
