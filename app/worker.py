"""The jobs that run beside serving, each in a thread that outlives any fault of the database or storage."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from app.housekeeping import apply_retention, tidy_models
from app.settings import Settings
from app.trainer import Trainer
from store.causes import safe_message
from store.database import Database

log = logging.getLogger(__name__)

QUEUE_SECONDS = 1
TIDY_SECONDS = 30
RETENTION_SECONDS = 600
STOP_SECONDS = 5


class Job(NamedTuple):
    name: str
    step: Callable[[], None]
    seconds_between: float
    seconds_before: float = 0


@contextmanager
def background_jobs(
    settings: Settings, database: Database, *, trains: bool, grace: float = 0
) -> Iterator[None]:
    """Keep the models tidy during the block. If `trains`, also retrain and apply retention."""
    stop = threading.Event()
    registry = settings.registry(database)
    jobs = [Job("tidying", partial(tidy_models, settings, registry), TIDY_SECONDS)]
    if trains:
        jobs.append(Job("training", Trainer(settings, registry, stop, grace).step, QUEUE_SECONDS))
    if trains and settings.retention_days:
        jobs.append(
            Job("retention", partial(apply_retention, settings, database, stop), RETENTION_SECONDS, grace)
        )
    threads = [threading.Thread(target=_repeat, args=(job, stop), name=job.name, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        deadline = time.monotonic() + STOP_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))


def _repeat(job: Job, stop: threading.Event) -> None:
    is_failing = False
    stop.wait(job.seconds_before)
    while not stop.is_set():
        try:
            job.step()
        except Exception as error:
            if not is_failing:
                log.warning(
                    "A job failed, and will be retried",
                    extra={"job": job.name, "cause": safe_message(error)},
                    exc_info=True,
                )
            is_failing = True
        else:
            if is_failing:
                log.info("A job works again", extra={"job": job.name})
            is_failing = False
        stop.wait(job.seconds_between)
