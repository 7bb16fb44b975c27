"""The engine that a worker answers with, and how it is swapped."""

import asyncio
import logging

from engine.errors import NextbuyError
from engine.join import Join
from engine.recommender import Engine, rehearse
from engine.shop import Shop
from engine.shopper import Shopper
from store.live.threads import Lane, Outage, UnavailableError
from store.registry import ModelRecord, Registry

log = logging.getLogger(__name__)

HANDOVER_SECONDS = 10
BUSY_REQUESTS = 6


class LiveModel:
    """Serves the registry's live model or, while that will not load, the last good one."""

    def __init__(self, shop: Shop, registry: Registry, outage: Outage) -> None:
        self.engine = Engine(shop, None)
        self.is_loaded = False  # a model has been, or there was none to load
        self._shop, self._registry = shop, registry
        self._lane = Lane("models", 1, outage)
        self._serving: tuple[str, bool] | None = None
        self._reported: set[str] = set()
        self._outgoing: Engine | None = None
        self._handover: asyncio.TimerHandle | None = None
        self._rehearsed: set[frozenset[str]] = set()

    def engine_for(self, shopper: Shopper, requests_in_hand: int) -> Engine:
        """A new model must work out each shopper afresh. While that makes a queue, the old one helps out."""
        outgoing = self._outgoing
        if outgoing and requests_in_hand > BUSY_REQUESTS and outgoing.remembers(shopper):
            return outgoing
        return self.engine

    async def reload(self) -> None:
        """Raises if the live model is not the one being served afterwards, so that it is tried again."""
        lineage = await self._lane.run(self._registry.lineage)
        if not lineage:
            self.engine, self._serving, self.is_loaded = Engine(self._shop, None), None, True
            return
        for record in lineage:
            if await self._serve(record):
                self.is_loaded = True
                break
        if self.engine.version != lineage[0].version:
            raise NextbuyError("The live model did not load.")

    async def load(self, version: str) -> Engine:
        """An engine for a kept model. All that grows with its size is done off the loop."""
        bundle = await self._lane.run(self._registry.load, version)
        await self._lane.run(bundle.touch)
        # A bundle with other parts needs other kernels. Before the first request, the loop may compile them.
        if (parts := frozenset(bundle.arrays)) not in self._rehearsed and self.is_loaded:
            await self._lane.run(rehearse, self._shop.behaviors, bundle)
        self._rehearsed.add(parts)
        engine = Engine(self._shop, bundle, await self._lane.run(Join.of, self._shop, bundle))
        engine.warm_up()
        return engine

    async def _serve(self, record: ModelRecord) -> bool:
        # Loading again after an erasure lets go of the deleted file of users' embeddings.
        wanted = (record.version, record.users_erased)
        if wanted == self._serving:
            return True
        try:
            engine = await self.load(record.version)
        except UnavailableError:
            raise
        except (NextbuyError, OSError) as error:
            if record.version not in self._reported:
                self._reported.add(record.version)
                log.error("A model did not load", extra={"version": record.version, "cause": str(error)})
            return False
        self._hand_over(self.engine)
        self.engine, self._serving = engine, wanted
        log.info("Serving a model", extra={"version": record.version})
        return True

    def _hand_over(self, outgoing: Engine | None) -> None:
        if self._handover:
            self._handover.cancel()
        # Unmapping a bundle takes milliseconds, so a thread drops the last reference.
        retired, self._outgoing = [self._outgoing], outgoing
        loop = asyncio.get_running_loop()
        loop.run_in_executor(None, retired.clear)
        self._handover = loop.call_later(HANDOVER_SECONDS, self._hand_over, None) if outgoing else None
