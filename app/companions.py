"""What `nextbuy serve` keeps beside its HTTP workers. It loads before them, so it must not import NumPy."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from app.settings import Settings
from app.worker import background_jobs
from store.database import Database

METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
MEMORY_FOLDER = Path("/dev/shm")
TRAINING_GRACE_SECONDS = 60  # a server that has just started has caches to fill


@contextmanager
def companions(settings: Settings, database: Database, workers: int) -> Iterator[None]:
    """Enter this before the workers start."""
    # uvicorn ends by raising the signal again. As an exception, it lets the blocks below clean up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        if workers > 1:
            stack.enter_context(_shared_metrics())
        trains = settings.trains_in_server
        stack.enter_context(background_jobs(settings, database, trains=trains, grace=TRAINING_GRACE_SECONDS))
        yield


@contextmanager
def _shared_metrics() -> Iterator[None]:
    """Have each worker count in mapped files that any of them can sum."""
    # In memory where possible: a write to a mapped file on a full disk kills the process.
    parent = MEMORY_FOLDER if os.access(MEMORY_FOLDER, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="nextbuy-metrics-", dir=parent) as folder:
        os.environ[METRICS_FOLDER] = folder
        try:
            yield
        finally:
            del os.environ[METRICS_FOLDER]
