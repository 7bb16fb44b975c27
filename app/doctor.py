"""Checks an installation and says what to fix. It creates no database and migrates none."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import redis
import sqlalchemy as sa
from dotenv import dotenv_values

from app.settings import Settings
from app.status import Status, read_status
from engine.errors import NextbuyError
from engine.recommender import Engine
from engine.shop import Shop
from store.behaviors import check_behaviors
from store.database import Database
from store.migrate import SCHEMA_VERSION, schema_version
from store.registry import Registry
from store.runs import RunStatus
from training.sufficiency import shortfall

SHORTEST_KEY = 24
LOW_DISK_BYTES = 2**30
REDIS_SECONDS = 2
# Read by load_settings and by docker-compose.yml.
OTHER_SETTINGS = ("NEXTBUY_SECRETS_DIR", "NEXTBUY_PUBLISH", "NEXTBUY_WORKERS")


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"


class Finding(NamedTuple):
    subject: str
    verdict: Verdict
    message: str


def examine(settings: Settings) -> Iterator[Finding]:
    """Every finding, as it is made."""
    yield from list(_settings_warnings(settings)) or [Finding("Settings", Verdict.OK, "All are valid.")]
    yield _data_folder(settings.data_dir.resolve())
    yield _redis(settings.redis_url)
    try:
        database = Database(settings.database_location)
        finding = _database(settings, database)
        yield finding
        if finding.verdict == Verdict.OK:
            yield from _models(settings, database)
    except NextbuyError as error:
        yield Finding("Database", Verdict.FAULT, str(error))
    except OSError as error:
        yield Finding("Database", Verdict.FAULT, f"{error}. Check NEXTBUY_DATA_DIR.")
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        fix = (
            "Check the file, or restore a backup"
            if database.is_sqlite
            else "Start it, or correct NEXTBUY_DATABASE_URL"
        )
        yield Finding("Database", Verdict.FAULT, f"{cause}. {fix}.")


def _settings_warnings(settings: Settings) -> Iterator[Finding]:
    known = [f"NEXTBUY_{name.upper()}" for name in Settings.model_fields] + list(OTHER_SETTINGS)
    for name in sorted({name.upper() for name in (*os.environ, *dotenv_values(".env"))}):
        if name.startswith("NEXTBUY_") and name not in known:
            nearest = get_close_matches(name, known, 1, cutoff=0)[0]
            yield Finding("Settings", Verdict.WARNING, f"{name} is no setting. Did you mean {nearest}?")
    if settings.api_key and len(settings.api_key.get_secret_value()) < SHORTEST_KEY:
        advice = f"NEXTBUY_API_KEY could be guessed. Use {SHORTEST_KEY} or more random characters."
        yield Finding("Settings", Verdict.WARNING, advice)


def _data_folder(folder: Path) -> Finding:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        advice = f"Cannot write in {existing}: {error.strerror}. Fix that, or change NEXTBUY_DATA_DIR."
        return Finding("Data folder", Verdict.FAULT, advice)
    free = shutil.disk_usage(existing).free
    room = f"{folder} has {free / 2**30:.1f} GB free."
    if free < LOW_DISK_BYTES:
        return Finding("Data folder", Verdict.WARNING, f"{room} Make room, or training may fail.")
    return Finding("Data folder", Verdict.OK, room)


def _redis(url: str | None) -> Finding:
    if url is None:
        return Finding("Redis", Verdict.OK, "Not used. Each process caches user state for itself.")
    try:
        with redis.from_url(
            url, socket_timeout=REDIS_SECONDS, socket_connect_timeout=REDIS_SECONDS, retry=None
        ) as client:
            client.set("nextbuy:doctor", "", ex=1)
            memory = client.info("memory")
    except ValueError:
        return Finding("Redis", Verdict.FAULT, "NEXTBUY_REDIS_URL must look like redis://host:6379/0.")
    except redis.RedisError as error:
        return Finding("Redis", Verdict.FAULT, f"{error} Start it, or correct NEXTBUY_REDIS_URL.")
    if not memory.get("maxmemory") or memory.get("maxmemory_policy") == "noeviction":
        advice = "It answers, but evicts nothing. Set maxmemory, and maxmemory-policy to allkeys-lru."
        return Finding("Redis", Verdict.WARNING, advice)
    return Finding("Redis", Verdict.OK, f"It answers, and uses {memory['used_memory_human']}.")


def _database(settings: Settings, database: Database) -> Finding:
    version = schema_version(database)
    if version < SCHEMA_VERSION:
        state = f"{database} has format {version}." if version else f"{database} has not been set up yet."
        if settings.auto_migrate:
            return Finding("Database", Verdict.WARNING, f"{state} Any other command brings it up to date.")
        return Finding("Database", Verdict.FAULT, f"{state} Run `nextbuy migrate`.")
    with database.read() as connection:
        check_behaviors(connection, settings.chain)
    return Finding("Database", Verdict.OK, f"{database} answers, and has format {version}.")


def _models(settings: Settings, database: Database) -> Iterator[Finding]:
    try:
        registry = settings.registry(database)
        registry.files.check_writable()
    except NextbuyError as error:
        yield Finding("Model storage", Verdict.FAULT, str(error))
        return
    yield Finding("Model storage", Verdict.OK, "It can be written.")
    status = read_status(settings, registry)
    yield _live_model(settings, registry, status)
    yield from _training(status)


def _live_model(settings: Settings, registry: Registry, status: Status) -> Finding:
    live = status.live_model
    if live is None:
        advice = shortfall(registry.database, settings.chain) or "Run `nextbuy train`."
        return Finding("Model", Verdict.WARNING, f"There is none yet, so lists are trending items. {advice}")
    try:
        Engine(Shop(settings.chain), registry.load(live.version))
    except NextbuyError as error:
        advice = f"{live.version} does not load. {error} `nextbuy models rollback` returns to the one before."
        return Finding("Model", Verdict.FAULT, advice)
    if live.pinned:
        advice = f"{live.version} is pinned, so no training replaces it. Run `nextbuy models release`."
        return Finding("Model", Verdict.WARNING, advice)
    return Finding("Model", Verdict.OK, f"{live.version} is live, and its checksums match.")


def _training(status: Status) -> Iterator[Finding]:
    last = status.last_run
    if last is not None and last.status in (RunStatus.FAILED, RunStatus.REFUSED):
        yield Finding("Training", Verdict.WARNING, f"Run {last.id} ended as {last.status}: {last.detail}")
    if status.worker_alive:
        yield Finding(
            "Worker", Verdict.OK, f"It next trains at {status.next_training_at:%Y-%m-%d %H:%M} UTC."
        )
    else:
        advice = "None is running, so nothing retrains. Start `nextbuy worker`, or on SQLite `nextbuy serve`."
        yield Finding("Worker", Verdict.WARNING, advice)
