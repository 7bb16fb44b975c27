"""An installation of Nextbuy, used as people use it: by its command line and over HTTP."""

import os
import subprocess
import sys
from functools import cached_property
from urllib.parse import quote

import httpx

from app.settings import Settings
from store.database import Database
from store.migrate import migrate
from tests.support.processes import PATIENCE_SECONDS, Daemon, wait_until

KEY = "test-admin-key-0123456789abcdef0123"
COMMAND = [sys.executable, "-P", "-m", "app"]
# A worker's request ids count up from a random number, so their first digits tell workers apart.
WORKER_DIGITS = 10


def encoded(some_id):
    """An id as a path segment."""
    return quote(str(some_id), safe="")


class Installation:
    """A data folder and settings, named as in `Settings`. A setting given as None is left unset."""

    def __init__(self, folder, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        defaults = {
            "data_dir": folder / "data",
            "api_key": KEY,
            "text_encoder": "none",
            "train_in_server": False,
        }
        self.values = {name: value for name, value in (defaults | settings).items() if value is not None}

    @property
    def settings(self):
        return Settings(_env_file=None, **self.values)

    @cached_property
    def database(self):
        """A connection of the test's own, with the schema in place."""
        database = Database(self.settings.database_location)
        migrate(database)
        return database

    def environment(self, **settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("NEXTBUY_")}
        values = self.values | settings
        ours = {f"NEXTBUY_{name.upper()}": str(value) for name, value in values.items() if value is not None}
        return inherited | {"OMP_NUM_THREADS": "1", "COLUMNS": "200"} | ours

    def run(self, *words, check=True, **settings):
        """Run a command to its end. With `check`, it must succeed. It must never show a traceback."""
        done = subprocess.run(
            [*COMMAND, *map(str, words)],
            env=self.environment(**settings),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=5 * PATIENCE_SECONDS,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == 0 or not check, done.stderr
        return done

    def serve(self, workers=1, **settings):
        """`with installation.serve() as server:`"""
        return Server(self, workers, settings)

    def close(self):
        if "database" in vars(self):
            self.database.close()


class Client(httpx.Client):
    """One connection, and so one worker."""

    def __init__(self, url, key=KEY):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        limits = httpx.Limits(keepalive_expiry=None)
        super().__init__(
            base_url=url, headers=headers, timeout=60, limits=limits, trust_env=False, verify=False
        )

    def ok(self, method, path, json=None, **params):
        """The JSON of a reply that must be a success."""
        reply = self.request(method, path, json=json, params=params or None)
        assert reply.is_success, f"{method} {path} answered {reply.status_code}: {reply.text}"
        return reply.json() if reply.content else None

    def track(self, user_id, item_id, event="view", **fields):
        return self.ok("POST", "/events", {"user_id": user_id, "item_id": item_id, "event": event, **fields})

    def recommend(self, user_id, **params):
        """The ids on a user's list."""
        return [
            entry["item_id"] for entry in self.ok("GET", f"/recommend/{encoded(user_id)}", **params)["items"]
        ]

    def history(self, user_id):
        """A user's recent (item, event) pairs, oldest first."""
        events = self.ok("GET", f"/users/{encoded(user_id)}", limit=500)["recent_events"]
        return [(event["item_id"], event["event"]) for event in reversed(events)]


class Server(Daemon):
    """A real `nextbuy serve`. `clients` holds an admin's client for each worker; `client` is the first."""

    def __init__(self, installation, workers, settings):
        super().__init__(installation.folder)
        self.installation, self.workers, self._settings = installation, workers, settings
        self.url = f"http://127.0.0.1:{self.port}"
        self.clients = []

    @property
    def client(self):
        return self.clients[0]

    def connect(self, key=KEY):
        """A new client, with another key or token, or with none."""
        return Client(self.url, key)

    def start(self, wait=True):
        super().start(wait)
        if wait:
            self.find_workers()
        return self

    def stop(self):
        self._close_clients()
        super().stop()

    def launch(self, **options):
        command = [*COMMAND, "serve", "--port", str(self.port), "--workers", str(self.workers)]
        return subprocess.Popen(
            command, env=self.installation.environment(**self._settings), cwd=self.folder, **options
        )

    def answers(self):
        with self.connect() as client:
            return _ready_worker(client) is not None

    def find_workers(self):
        """Connect until each worker has a client. Call it again after a worker was replaced."""
        self._close_clients()
        found = {}

        def connect_to_more():
            for client in [self.connect() for _ in range(4)]:
                worker = _ready_worker(client)
                if worker is None or found.setdefault(worker, client) is not client:
                    client.close()
            return len(found) >= self.workers

        wait_until(connect_to_more, PATIENCE_SECONDS, "every worker to be ready")
        self.clients = list(found.values())

    def _close_clients(self):
        while self.clients:
            self.clients.pop().close()


def _ready_worker(client):
    try:
        reply = client.get("/readyz")
    except httpx.TransportError:
        return None
    return reply.headers["x-request-id"][:WORKER_DIGITS] if reply.status_code == 200 else None
