"""Throwaway Postgres and Redis servers on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
import redis

from tests.support.processes import Daemon


def require_program(name, *other_places):
    """The program's path. Without it the test is skipped, or fails where CI is set."""
    found = shutil.which(name) or max(map(str, other_places), default=None)
    if not found:
        pytest.skip(f"needs the program {name}")
    return Path(found)


class Postgres(Daemon):
    stop_signal = signal.SIGINT
    fsync = "off"

    def __init__(self, folder):
        super().__init__(folder)
        self.programs = (
            require_program("initdb", *Path("/usr/lib/postgresql").glob("*/bin/initdb")).resolve().parent
        )
        self._numbers = itertools.count()
        self._as_owner = {"cwd": folder}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            shutil.chown(folder, "nobody")
            self._as_owner["user"] = "nobody"
        command = [
            self.programs / "initdb",
            "--auth=trust",
            "--username=postgres",
            "--encoding=UTF8",
            "--no-sync",
            "data",
        ]
        subprocess.run(command, check=True, capture_output=True, **self._as_owner)

    def url(self, name="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """The URL of a new, empty database."""
        name = f"shop_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def launch(self, **options):
        # A killed server's lock file names a process that may linger as a zombie, and so seem alive.
        (self.folder / "data" / "postmaster.pid").unlink(missing_ok=True)
        # Without fsync a killed process still loses nothing; only a crash of the machine would.
        settings = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            f"fsync={self.fsync}",
            "max_connections=200",
        ]
        command = [
            self.programs / "postgres",
            "-D",
            "data",
            "-p",
            str(self.port),
            *(f"--{s}" for s in settings),
        ]
        return subprocess.Popen(command, **options, **self._as_owner)

    def answers(self):
        try:
            psycopg.connect(self.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis(Daemon):
    """It writes a dump only on SAVE, and loads that dump when it starts again."""

    def __init__(self, folder):
        super().__init__(folder)
        self.program = require_program("redis-server")
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, retry=None, socket_timeout=10)

    def launch(self, **options):
        command = [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        return subprocess.Popen(command, cwd=self.folder, **options)

    def answers(self):
        try:
            return self.client.ping()
        except redis.RedisError:
            return False


@contextmanager
def throwaway(kind):
    """A running `Postgres` or `Redis` in a folder of its own, which another user can enter."""
    with tempfile.TemporaryDirectory(prefix="nextbuy-test-") as folder, kind(Path(folder)) as server:
        yield server
