"""A throwaway Nextbuy in a folder, driven through its command line."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

import orjson

from engine.errors import NextbuyError

HOST = "127.0.0.1"
PATIENCE_SECONDS = 300  # the first start on a machine compiles the engine's kernels
POLL_SECONDS = 0.05


class LocalNextbuy:
    """Its commands run in `folder` with only these settings: no `.env` or NEXTBUY_* reaches them."""

    def __init__(self, folder: Path, **settings: str) -> None:
        self.folder = folder
        self.key = f"local-{secrets.token_hex(16)}"
        self.settings = {
            "data_dir": str(folder / "data"),
            "api_key": self.key,
            "text_encoder": "none",
            "train_in_server": "false",
            "log_level": "warning",
        } | settings

    @contextmanager
    def started(self, *words: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        """A command that is stopped when the block ends, if it is still running. Options go to Popen."""
        environment = {
            name: value for name, value in os.environ.items() if not name.upper().startswith("NEXTBUY_")
        }
        environment |= {f"NEXTBUY_{name.upper()}": value for name, value in self.settings.items()}
        command = [sys.executable, "-P", "-m", "app", *map(str, words)]
        with subprocess.Popen(command, cwd=self.folder, env=environment, **options) as process:
            try:
                yield process
            finally:
                process.terminate()

    def run(self, *words: object, **options: Any) -> None:
        with self.started(*words, **options) as process:
            if process.wait():
                raise NextbuyError(f"`nextbuy {words[0]}` failed. Its own message says why.")

    def call(self, port: int, method: str, path: str, body: object = None) -> Any:
        """The JSON of a successful reply."""
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        with closing(HTTPConnection(HOST, port, timeout=30)) as connection:
            connection.request(method, path, None if body is None else orjson.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read()
        if reply.status >= 300:
            raise HTTPException(f"{method} {path} answered {reply.status}: {text[:200]!r}")
        return orjson.loads(text or b"null")

    def wait_until_ready(
        self, server: subprocess.Popen[bytes], port: int, *, with_model: bool = False
    ) -> None:
        def ready() -> bool:
            self.call(port, "GET", "/readyz")
            return not with_model or bool(self.call(port, "GET", "/recommend/nobody?k=1")["model_version"])

        _wait(server, ready)


def free_port(wanted: int = 0) -> int:
    """That port, or any free one for 0. Raises OSError if it is taken."""
    with socket.create_server((HOST, wanted)) as listener:
        return int(listener.getsockname()[1])


def _wait(server: subprocess.Popen[bytes], ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError, HTTPException):
            if ready():
                return
        time.sleep(POLL_SECONDS)
    raise NextbuyError("The server did not become ready. Its own message says why.")
