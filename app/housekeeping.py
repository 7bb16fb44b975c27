"""Removes what is no longer wanted: old bundles, deleted users' embeddings, and expired events."""

import logging
import threading

import sqlalchemy as sa

from app.children import run_child
from app.settings import Settings
from engine.errors import NextbuyError
from engine.events import DAY, HOUR, MINUTE, now
from store.database import Database
from store.experiments import versions_in_use
from store.facts import read_fact, write_fact
from store.locks import Lock, try_lock
from store.registry import Registry
from store.schema.log import fences

log = logging.getLogger(__name__)

EXPIRED_FACT = "events_expired_at"
CLOCK_MARGIN = MINUTE  # a deletion commits after its moment, and on another machine than training


def tidy_models(settings: Settings, registry: Registry) -> None:
    """Every server and worker does this, because each has copies of its own."""
    try:
        erase_deleted_users(settings, registry)
        prune_models(registry, settings.keep_models)
        if registry.has_leftovers():
            with try_lock(registry.database, Lock.TRAINING) as held:
                if held:
                    registry.sweep_scratch()
                    registry.discard_uploads()
    finally:
        registry.tidy_cache()


def prune_models(registry: Registry, keep: int) -> list[str]:
    """Remove old bundles, and return their versions."""
    versions = registry.prune(keep, versions_in_use(registry.database))
    if versions:
        log.info("Pruned old models", extra={"versions": versions})
    return versions


def erase_deleted_users(settings: Settings, registry: Registry) -> None:
    """The wait lets the next training replace the live model, so that other users keep their embeddings."""
    overdue = fences.c.at <= now() - int(settings.erase_after_hours * HOUR)
    with registry.database.read() as connection:
        deleted_at = connection.scalar(
            sa.select(sa.func.max(fences.c.at)).where(fences.c.account_id.is_(None), overdue)
        )
    if deleted_at is not None and (versions := registry.erase_users(deleted_at + CLOCK_MARGIN)):
        log.info("Erased user embeddings", extra={"versions": versions})


def apply_retention(settings: Settings, database: Database, stop: threading.Event) -> None:
    """Run `nextbuy expire` once a day among all workers."""
    with try_lock(database, Lock.RETENTION) as held:
        with database.read() as connection:
            is_due = int(read_fact(connection, EXPIRED_FACT) or 0) <= now() - DAY
        if not (held and is_due):
            return
        if failure := run_child(settings, ["expire"], lambda: "It was stopped." if stop.is_set() else None):
            raise NextbuyError(f"`nextbuy expire` failed. {failure}")
        with database.write() as connection:
            write_fact(database, connection, EXPIRED_FACT, str(now()))
