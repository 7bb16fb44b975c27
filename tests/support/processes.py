"""Starting, waiting for and stopping processes of our own."""

import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

from app.demo.local import free_port

PATIENCE_SECONDS = 120


def wait_until(condition, seconds=30, what=None):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain for {what or condition}"
        time.sleep(0.05)
    return result


class Daemon:
    """A process, with its children, that can be stopped, killed, frozen and started again."""

    stop_signal = signal.SIGTERM

    def __init__(self, folder, port=None):
        self.folder = folder
        self.port = port or free_port()
        self.log_path = folder / f"{type(self).__name__.lower()}-{self.port}.log"
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def start(self, wait=True):
        if not self.is_running:
            with self.log_path.open("ab") as log:
                self.process = self.launch(
                    stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
                )
        if wait:
            try:
                wait_until(self._has_started, PATIENCE_SECONDS, f"{type(self).__name__} to start")
            except BaseException:
                self.kill()
                raise
        return self

    def stop(self):
        """Ask it to end, and see that it does."""
        family = self.family()
        if family:
            self._signal(family, signal.SIGCONT)
            self.process.send_signal(self.stop_signal)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(30)
            self._kill(family)

    def kill(self):
        """`kill -9` of every process at once."""
        self._kill(self.family())

    @contextmanager
    def frozen(self):
        """Connections stay open, and nothing answers."""
        self._signal(self.family()[:1], signal.SIGSTOP)  # first, so that it forks no more
        family = self.family()
        self._signal(family, signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(family, signal.SIGCONT)

    def family(self):
        if not self.is_running:
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def launch(self, **options):
        raise NotImplementedError

    def answers(self):
        raise NotImplementedError

    def _has_started(self):
        assert self.is_running, f"{type(self).__name__} ended:\n{self.log[-3000:]}"
        return self.answers()

    def _kill(self, family):
        if family:
            self._signal(family, signal.SIGKILL)
            self.process.wait()
            wait_until(lambda: not any(map(is_alive, family)), what="killed processes to go")

    @staticmethod
    def _signal(processes, number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
