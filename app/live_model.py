"""The engine that a worker answers with, and how it is swapped."""

import asyncio
import logging

from engine.bundle import Bundle
from engine.errors import NextbuyError
from engine.events import Behaviors, Event
from engine.recommender import Engine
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

    def engine_for(self, shopper: Shopper, requests_in_hand: int) -> Engine:
        """A new model must work out each shopper afresh. While that makes a queue, the old one helps out."""
        outgoing = self._outgoing
        if outgoing and requests_in_hand > BUSY_REQUESTS and outgoing.ranking.remembers(shopper):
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

    async def _serve(self, record: ModelRecord) -> bool:
        # Loading again after an erasure lets go of the deleted file of users' embeddings.
        wanted = (record.version, record.users_erased)
        if wanted == self._serving:
            return True
        try:
            bundle = await self._lane.run(self._registry.load, record.version)
            if self.is_loaded and self._serving is None:  # requests are being answered meanwhile
                await self._lane.run(_rehearse, self._shop.behaviors, bundle)
            engine = Engine(self._shop, bundle)
            engine.warm_up()
        except UnavailableError:
            raise
        except (NextbuyError, OSError) as error:
            if record.version not in self._reported:
                self._reported.add(record.version)
                log.error("A model did not load", extra={"version": record.version, "cause": str(error)})
            return False
        self._outgoing, self.engine, self._serving = self.engine, engine, wanted
        asyncio.get_running_loop().call_later(HANDOVER_SECONDS, self._end_handover, wanted)
        log.info("Serving a model", extra={"version": record.version})
        return True

    def _end_handover(self, served: tuple[str, bool]) -> None:
        if self._serving in (served, None):
            self._outgoing = None


def _rehearse(behaviors: Behaviors, bundle: Bundle) -> None:
    """A machine's first model needs kernels compiled. A shop of its own lets that happen off the loop."""
    shop = Shop(behaviors)
    engine = Engine(shop, bundle)
    shop.observe([Event("sample", item_id, behaviors.names[0]) for item_id in shop.vocabulary.ids[:10]])
    engine.warm_up()
