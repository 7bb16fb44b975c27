"""What `nextbuy serve` keeps beside its HTTP workers."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from app.settings import Settings
from store.database import Database

METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
MEMORY_FOLDER = Path("/dev/shm")


@contextmanager
def companions(settings: Settings, database: Database, workers: int) -> Iterator[None]:
    """Enter this before anything imports `app.metrics`."""
    with ExitStack() as stack:
        if workers > 1:
            stack.enter_context(_shared_metrics())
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
