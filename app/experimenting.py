"""One worker's part in the running experiment: which arm a user gets, and who has been served."""

import asyncio
import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.errors import NextbuyError
from engine.events import now
from engine.recommender import Engine
from engine.rules import Model
from store.experiments import VARIANT_NAMES, Experiment, running_experiment
from store.live.threads import UnavailableError
from store.measuring.exposures import Exposure, save_exposures

if TYPE_CHECKING:
    from app.service import Service

log = logging.getLogger(__name__)

MAX_WAITING = 50_000  # past it, which takes an outage, a user joins with a later request
MAX_REMEMBERED = 100_000
SAVED_AT_ONCE = 1_000


@dataclass(frozen=True, slots=True)
class Arm:
    """A variant that is ready to serve. Without an engine of its own it uses the live one."""

    variant: int
    model: Model
    engine: Engine | None
    label: dict[str, str]


class Experimenter:
    """Splits users while an experiment runs. Nothing here touches SQL on a request's path."""

    def __init__(self, service: "Service") -> None:
        self._service = service
        self._experiment: Experiment | None = None
        self._arms: list[Arm] = []
        self._engines: dict[tuple[str, bool], Engine] = {}
        self._waiting: list[Exposure] = []
        self._remembered: set[int] = set()
        self._reloading = asyncio.Lock()
        self.is_loaded = False

    def arm_for(self, user_id: str) -> Arm | None:
        return self._arms[self._experiment.variant_of(user_id)] if self._experiment else None

    def expose(self, user_id: str, arm: Arm, cleared_at: int) -> None:
        """Note that a user was served. An id that was merged away or deleted since is someone new."""
        person = hash((user_id, cleared_at))
        if person not in self._remembered and len(self._waiting) < MAX_WAITING:
            if len(self._remembered) >= MAX_REMEMBERED:
                self._remembered.clear()
            self._remembered.add(person)
            self._waiting.append(Exposure(user_id, arm.label["name"], arm.variant, now()))

    async def save(self) -> None:
        """Store who has been served. If the database is down they wait for the next time."""
        for _ in range(0, len(self._waiting), SAVED_AT_ONCE):
            exposures = self._waiting[:SAVED_AT_ONCE]
            await self._service.run(save_exposures, self._service.database, exposures)
            del self._waiting[: len(exposures)]

    async def reload(self) -> None:
        """Follow the running experiment. One arm alone would skew it, so it is both or none."""
        async with self._reloading:  # else an older read could finish last
            await self._reload()

    async def _reload(self) -> None:
        self.is_loaded = False
        experiment = await self._service.run(running_experiment, self._service.database)
        engines: dict[tuple[str, bool], Engine] = {}
        try:
            arms = [await self._arm(experiment, variant, engines) for variant in (0, 1)] if experiment else []
        except UnavailableError:
            raise
        except (NextbuyError, OSError) as error:
            log.error("The experiment is paused on this worker: %s", error)
            self._experiment = None
            return
        if experiment != self._experiment:
            self._remembered.clear()
        self._experiment, self._arms, self._engines, self.is_loaded = experiment, arms, engines, True

    async def _arm(
        self, experiment: Experiment, variant: int, engines: dict[tuple[str, bool], Engine]
    ) -> Arm:
        service, chosen, engine = self._service, experiment.variants[variant], None
        if chosen.version:
            key = chosen.version, (await service.run(service.registry.get, chosen.version)).users_erased
            engine = engines[key] = self._engines.get(key) or await service.model.load(chosen.version)
        return Arm(
            variant, chosen.model, engine, {"name": experiment.name, "variant": VARIANT_NAMES[variant]}
        )
