"""What `nextbuy serve` keeps beside its HTTP workers. It loads before them, so it must not import NumPy."""

import fcntl
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from app.settings import Settings
from app.worker import background_jobs
from store.database import Database

METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
FOLDER_PREFIX = "nextbuy-counts-"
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
    parent = MEMORY_FOLDER if os.access(MEMORY_FOLDER, os.W_OK) else Path(tempfile.gettempdir())
    for abandoned in parent.glob(f"{FOLDER_PREFIX}*"):  # by a server that was killed
        with suppress(OSError), _claim(abandoned):
            shutil.rmtree(abandoned)
    unclaimed = Path(tempfile.mkdtemp(prefix=f".{FOLDER_PREFIX}", dir=parent))
    with _claim(unclaimed):
        folder = unclaimed.rename(parent / unclaimed.name.lstrip("."))
        os.environ[METRICS_FOLDER] = str(folder)
        try:
            yield
        finally:
            del os.environ[METRICS_FOLDER]
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _claim(folder: Path) -> Iterator[None]:
    """Raises OSError if a living process has the folder."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
