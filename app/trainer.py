"""Starts the runs that are queued or due, each in a child process."""

import logging
import threading
import time
from contextlib import suppress

import sqlalchemy as sa

from app.children import run_child
from app.settings import Settings
from engine.events import now
from store.heartbeat import BEAT_SECONDS, beat
from store.locks import Lock, try_lock
from store.registry import Registry
from store.runs import Cause, Run, RunRecord, RunStatus, find_run, latest_run, queue_run, training_is_idle
from training.schedule import Schedule, data_changed, due_cause
from training.sufficiency import shortfall

log = logging.getLogger(__name__)

PLAN_SECONDS = 10


class Trainer:
    """Call `step` every second or two. Any number of trainers may share a database."""

    def __init__(
        self, settings: Settings, registry: Registry, stop: threading.Event, grace: float = 0
    ) -> None:
        """For the first `grace` seconds, only runs that someone asked for are started."""
        self._settings, self._registry, self._database, self._stop = (
            settings,
            registry,
            registry.database,
            stop,
        )
        self._next_plan = time.monotonic() + grace
        self._next_beat = 0.0
        self._schedule = Schedule(settings.train_schedule, settings.train_timezone)

    def step(self) -> None:
        """Carry out one run to its end, if there is one to start."""
        self._beat()
        plans = time.monotonic() >= self._next_plan
        if not plans and latest_run(self._database, RunStatus.QUEUED) is None:
            return
        self._next_plan = max(self._next_plan, time.monotonic() + PLAN_SECONDS)
        with try_lock(self._database, Lock.WORKER) as held:
            if held and training_is_idle(self._database):
                record = latest_run(self._database, RunStatus.QUEUED) or self._plan()
                if record is not None:
                    self._carry_out(record)

    def _plan(self) -> RunRecord | None:
        cause = due_cause(self._database, self._schedule, self._registry.live(), now())
        if cause is None or (cause == Cause.FIRST_MODEL and shortfall(self._database, self._settings.chain)):
            return None
        return queue_run(self._database, cause)

    def _carry_out(self, record: RunRecord) -> None:
        run = Run(self._database, record.id)
        if reason := self._reason_to_skip(record):
            run.finish(RunStatus.SKIPPED, detail=reason)
        else:
            log.info("Training started", extra={"run": run.id, "cause": record.cause})
            run.finish(RunStatus.FAILED, detail=self._train(run.id))  # unless the child recorded its result
        if result := find_run(self._database, run.id):
            is_well = result.status in (RunStatus.PUBLISHED, RunStatus.SKIPPED)
            fields = {
                "run": run.id,
                "version": result.version,
                "seconds": result.seconds,
                "detail": result.detail,
            }
            log.log(logging.INFO if is_well else logging.WARNING, "Training %s", result.status, extra=fields)

    def _reason_to_skip(self, record: RunRecord) -> str | None:
        if record.cause == Cause.SCHEDULE and self._registry.live() and not data_changed(self._database):
            return "Nothing has changed since the last training."
        return shortfall(self._database, self._settings.chain)

    def _train(self, run_id: int) -> str | None:
        hours = self._settings.train_timeout_hours
        deadline = time.monotonic() + hours * 3600

        def reason_to_end() -> str | None:
            self._beat()
            if time.monotonic() > deadline:
                return f"Training took over {hours:g} hours. Raise NEXTBUY_TRAIN_TIMEOUT_HOURS."
            return "The worker was stopped during training." if self._stop.is_set() else None

        return run_child(self._settings, ["train", "--run-id", str(run_id)], reason_to_end)

    def _beat(self) -> None:
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + BEAT_SECONDS
            with suppress(sa.exc.SQLAlchemyError):  # a short outage must not end a long training
                beat(self._database)
