"""Heavy jobs run as commands in a child process, which takes its libraries and its memory with it."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

import psutil

from app.settings import Settings

POLL_SECONDS = 0.5
NICENESS = 10  # requests on the same machine come first


def run_child(settings: Settings, words: list[str], reason_to_end: Callable[[], str | None]) -> str | None:
    """Run a `nextbuy` command until it ends, or there is a reason to end it. Returns what went wrong."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "app", *words],
        env=os.environ | settings.environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
    ) as child:
        try:
            with suppress(psutil.Error):
                psutil.Process(child.pid).nice(NICENESS)
            while (reason := reason_to_end()) is None:
                with suppress(subprocess.TimeoutExpired):
                    _, output = child.communicate(timeout=POLL_SECONDS)
                    return _describe_exit(child.returncode, output)
            return reason
        finally:
            child.kill()


def _describe_exit(code: int, output: str) -> str | None:
    if code == 0:
        return None
    if code == -signal.SIGKILL:
        return "The process was killed. If training ran out of memory, lower NEXTBUY_TRAIN_MEMORY_GB."
    # A command's own last words are safe to log. A crash's may quote a user's id.
    if code != 1 or "Traceback (most recent call last)" in output:
        return f"The process crashed with status {code}. Run the command by hand to see why."
    last_line = output.strip().rpartition("\n")[2]
    return f"The process ended with status {code}. {last_line}".strip()
