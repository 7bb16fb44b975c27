"""Training runs: their queue, their record, and the lock that lets one run at a time."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from engine.errors import NextbuyError
from engine.events import SECOND, now
from store.causes import safe_message
from store.database import Database
from store.journal import head_position
from store.locks import Lock, lock_until_commit, try_lock, wait_for_lock
from store.schema.registry import training_runs as runs

DETAIL_LIMIT = 2_000
VANISHED = "The training process ended without a result. It was killed, perhaps for lack of memory."


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    PUBLISHED = "published"
    REFUSED = "refused"  # by the gate
    SKIPPED = "skipped"  # nothing had changed
    FAILED = "failed"


class Cause(StrEnum):
    """Why a run was started."""

    COMMAND = "command"
    REQUEST = "request"
    SCHEDULE = "schedule"
    FIRST_MODEL = "first_model"
    RETRY = "retry"


UNFINISHED = (RunStatus.QUEUED, RunStatus.RUNNING)


@dataclass(frozen=True)
class RunRecord:
    """One row of `training_runs`."""

    id: int
    cause: str
    status: str
    queued_at: int
    started_at: int | None
    finished_at: int | None
    position: int | None
    version: str | None
    detail: str | None

    @property
    def seconds(self) -> float | None:
        return None if self.started_at is None else ((self.finished_at or now()) - self.started_at) / SECOND


@dataclass(frozen=True)
class Run:
    """A run that has no result yet."""

    database: Database
    id: int

    def finish(self, status: str, version: str | None = None, detail: str | None = None) -> None:
        """Record the result. The first one stands."""
        result = runs.update().values(
            status=RunStatus(status),
            version=version,
            detail=detail and detail[:DETAIL_LIMIT],
            finished_at=now(),
        )
        with self.database.write() as connection:
            connection.execute(result.where(runs.c.id == self.id, runs.c.status.in_(UNFINISHED)))


@contextmanager
def training_run(
    database: Database, run_id: int | None = None, on_wait: Callable[[], None] = lambda: None
) -> Iterator[Run]:
    """Wait for any other training to end, then record this one: the queued `run_id`, or a new run."""
    with wait_for_lock(database, Lock.TRAINING, on_wait):
        run = Run(database, _start(database, run_id))
        failure = VANISHED
        try:
            yield run
        except BaseException as error:
            failure = _describe(error)
            raise
        finally:
            # With the database gone, the next holder of the lock closes the record.
            with suppress(sa.exc.DBAPIError):
                run.finish(RunStatus.FAILED, detail=failure)


def queue_run(database: Database, cause: Cause) -> RunRecord:
    """Ask the worker for a run. One that is already waiting serves this request too."""
    with database.write() as connection:
        lock_until_commit(connection, Lock.RUN_QUEUE)
        row = connection.execute(runs.select().where(runs.c.status == RunStatus.QUEUED)).first()
        if row is None:
            new = runs.insert().values(cause=cause, status=RunStatus.QUEUED, queued_at=now())
            row = connection.execute(new.returning(runs)).one()
    return RunRecord(**row._mapping)


def recent_runs(database: Database, limit: int, *statuses: RunStatus) -> list[RunRecord]:
    """The newest runs first, of any status unless some are given."""
    query = runs.select().order_by(runs.c.id.desc()).limit(limit)
    return _records(database, query.where(runs.c.status.in_(statuses)) if statuses else query)


def latest_run(database: Database, *statuses: RunStatus) -> RunRecord | None:
    return next(iter(recent_runs(database, 1, *statuses)), None)


def find_run(database: Database, run_id: int) -> RunRecord | None:
    return next(iter(_records(database, runs.select().where(runs.c.id == run_id))), None)


def training_is_idle(database: Database) -> bool:
    """Whether no training is running. Runs whose process has vanished are recorded as failed."""
    if latest_run(database, RunStatus.RUNNING) is None:
        return True
    with try_lock(database, Lock.TRAINING) as held:
        if held:
            with database.write() as connection:
                _fail_vanished(connection)
        return held


def _start(database: Database, run_id: int | None) -> int:
    with database.write() as connection:
        _fail_vanished(connection)
        moment = now()
        started = {"status": RunStatus.RUNNING, "started_at": moment, "position": head_position(connection)}
        if run_id is None:
            new = runs.insert().values(cause=Cause.COMMAND, queued_at=moment, **started)
            return int(connection.execute(new.returning(runs.c.id)).scalar_one())
        queued = runs.update().where(runs.c.id == run_id, runs.c.status == RunStatus.QUEUED)
        if not connection.execute(queued.values(started)).rowcount:
            raise NextbuyError(f"Training run {run_id} is not waiting. Run `nextbuy train` to start another.")
        return run_id


def _fail_vanished(connection: sa.Connection) -> None:
    """Only for the holder of the training lock, who knows that nothing else is running."""
    running = runs.update().where(runs.c.status == RunStatus.RUNNING)
    connection.execute(running.values(status=RunStatus.FAILED, finished_at=now(), detail=VANISHED))


def _describe(error: BaseException) -> str:
    if isinstance(error, NextbuyError):
        return str(error)
    if not isinstance(error, Exception):
        return "The training was interrupted."
    if message := safe_message(error):
        return f"{type(error).__name__}: {message}"
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(place.filename).name}, line {place.lineno}"
    return f"{type(error).__name__} in {where}. Run `nextbuy train` to see its message."


def _records(database: Database, query: sa.Select[Any]) -> list[RunRecord]:
    with database.read() as connection:
        return [RunRecord(**row._mapping) for row in connection.execute(query)]
