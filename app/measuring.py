"""Saves what a worker has counted, and keeps the sums of the log current, away from any request's path."""

import asyncio
import time
from contextlib import suppress
from datetime import date, timedelta
from typing import TYPE_CHECKING

from app.settings import Settings
from engine.events import DAY, now
from store.journal import Change
from store.live.threads import UnavailableError
from store.measuring.impressions import save_counts
from store.measuring.tally import tally_steps

if TYPE_CHECKING:
    from app.service import Service

SAVE_SECONDS = 2
TALLY_SECONDS = 5
RELOAD_SECONDS = 10
CATCH_UP_SECONDS = 0.4


async def keep_saving(service: "Service") -> None:
    """Also saves once more when the worker stops. During an outage the counts wait."""
    try:
        while True:
            await asyncio.sleep(SAVE_SECONDS)
            with suppress(UnavailableError):
                await save(service)
    finally:
        with suppress(UnavailableError):
            await save(service)


async def keep_tallying(service: "Service") -> None:
    """A backlog takes at most half of one thread's time."""
    while True:
        steps, began = tally_steps(service.database, service.behaviors), time.monotonic()
        with suppress(UnavailableError):
            while await service.run(next, steps, False):
                await asyncio.sleep(time.monotonic() - began)
                began = time.monotonic()
        await asyncio.sleep(TALLY_SECONDS)


async def keep_experimenting(service: "Service") -> None:
    """Try again to load an experiment whose bundle would not."""
    while True:
        await asyncio.sleep(RELOAD_SECONDS)
        if not service.experimenter.is_loaded:
            with suppress(UnavailableError):
                await service.refresh(Change.EXPERIMENT)


async def save(service: "Service") -> None:
    """Store this worker's counts of lists and its exposures."""
    # Shielded, since a save that is committed must also be marked as saved, or it would be counted twice.
    await asyncio.shield(_save(service))


async def catch_up(service: "Service") -> bool:
    """Before a report: count for a moment, and say whether the sums are now up to date."""
    deadline = time.monotonic() + CATCH_UP_SECONDS
    await save(service)
    steps = tally_steps(service.database, service.behaviors)
    while await service.run(next, steps, False):
        if time.monotonic() > deadline:
            return False
    return True


def reported_days(settings: Settings, days: int) -> tuple[int, int]:
    """A report's first and last day. Before the retention period, lists would seem to have no clicks."""
    today = now() // DAY
    return today - min(days, settings.retention_days or days) + 1, today


def as_date(day: int) -> date:
    return date(1970, 1, 1) + timedelta(day)


async def _save(service: "Service") -> None:
    async with service.saving:
        if counts := service.impressions.unsaved():
            await service.run(save_counts, service.database, counts)
            service.impressions.mark_saved(counts)
        await service.experimenter.save()
