"""Everything one worker holds, wired together."""

import asyncio
import gc
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from app import metrics
from app.experimenting import Experimenter
from app.http.access import Access
from app.live_model import LiveModel
from app.memory import release_freed
from app.settings import Settings
from engine.recommender import Engine, rehearse
from engine.shop import Shop
from engine.shopper import Shopper
from store.database import Database
from store.facts import read_fact, write_fact
from store.journal import Change, lock_log
from store.live.follower import Follower
from store.live.recorder import Recorder
from store.live.redis_cache import RedisCache
from store.live.shopkeeper import ShopKeeper
from store.live.shoppers import Shoppers
from store.live.threads import Arguments, Lane, Outage, Result, UnavailableError, why
from store.measuring.impressions import Impressions
from store.reading import Reader
from store.retention import prune_changes

log = logging.getLogger(__name__)

SQL_THREADS = 4
START_RETRY_SECONDS = 1
PRUNE_SECONDS = 3600
INSTALLATION = "installation"


class Service:
    """Use it on the event loop only. `is_started` turns true once requests can be answered."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.behaviors = settings.chain
        self.is_started = False
        self.requests_in_hand = 0
        self.database = database = Database(settings.database_location)
        self.registry = settings.registry(database)
        self.outage = outage = Outage()
        self.redis: RedisCache | None = None
        self._lane = Lane("sql", SQL_THREADS, outage)

        reader = Reader(database)
        self.shop = Shop(self.behaviors, settings.admit_unlisted)
        self.follower = follower = Follower(database, reader, outage)
        self.recorder = Recorder(database, follower, outage)
        self.shopkeeper = ShopKeeper(self.shop, database, reader, follower, outage)
        self.shoppers = Shoppers(
            self.shop,
            reader,
            follower,
            outage,
            max_bytes=settings.cache_mb << 20,
            on_lookup=metrics.count_cache,
        )
        self.model = LiveModel(self.shop, self.registry, outage)
        self.access = Access(database, settings, self._cleared_at)
        self.experimenter = Experimenter(self)
        self.impressions = Impressions()
        self.saving = asyncio.Lock()

        follower.subscribe(Change.KEYS, partial(self.run, self.access.load))
        follower.subscribe(Change.MODEL, self.model.reload)
        follower.subscribe(Change.MODEL, self.experimenter.reload)
        follower.subscribe(Change.EXPERIMENT, self.experimenter.reload)

    @property
    def engine(self) -> Engine:
        return self.model.engine

    async def shopper(self, user_id: str | None) -> tuple[Shopper, bool]:
        """A user's state with all their acknowledged events, and whether the answer is degraded instead."""
        if user_id is None:
            return self.shop.shopper(None, []), self.outage.ongoing
        return await self.shoppers.get(user_id)

    async def run(
        self, job: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Run blocking SQL in a thread. Raises UnavailableError, a 503, if the database is out."""
        return await self._lane.run(job, *args, **kwargs)

    async def refresh(self, kind: Change) -> None:
        """Have this worker see a change that it has just committed."""
        await self.follower.refresh(kind)

    async def start(self) -> None:
        """Load what serving needs, waiting for the database if need be."""
        while True:
            try:
                await self._load()
                break
            except UnavailableError as error:
                log.warning("Waiting for the database", extra=why(error))
                await asyncio.sleep(START_RETRY_SECONDS)
        # What is loaded by now lasts, so collections need not walk it. The model does not: it comes after.
        gc.freeze()
        await self.refresh(Change.MODEL)
        release_freed()
        self.is_started = True

    async def keep_pruning(self) -> None:
        while True:
            await asyncio.sleep(PRUNE_SECONDS)
            with suppress(UnavailableError):
                await self.run(prune_changes, self.database)

    async def close(self) -> None:
        if self.redis:
            await self.redis.close()
        if not self.outage.ongoing:
            self.database.close()

    async def _load(self) -> None:
        await self.follower.start_at_the_end()
        self.shoppers.reset()
        await self.run(self.access.load)
        if self.settings.redis_url:
            self.redis = RedisCache(self.settings.redis_url, await self.run(_installation_id, self.database))
            self.shoppers.redis = self.recorder.redis = self.redis
        await self.run(rehearse, self.behaviors, None)
        await self.shopkeeper.load_items()
        await self.shopkeeper.load_trends()

    async def _cleared_at(self, user_id: str) -> int:
        shopper, _ = await self.shoppers.get(user_id)
        return shopper.cleared_at


def _installation_id(database: Database) -> str:
    """Keeps apart the keys of installations that share a Redis."""
    with database.read() as connection:
        if installation := read_fact(connection, INSTALLATION):
            return installation
    with database.write() as connection:
        lock_log(connection)
        if (installation := read_fact(connection, INSTALLATION)) is None:
            write_fact(database, connection, INSTALLATION, installation := secrets.token_hex(6))
    return installation
