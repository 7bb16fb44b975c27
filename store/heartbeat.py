"""The sign of life by which status and health checks know that something will retrain."""

from engine.events import SECOND, now
from store.database import Database
from store.facts import read_fact, write_fact

FACT = "worker_seen_at"
BEAT_SECONDS = 30
SILENCE = 4 * BEAT_SECONDS * SECOND


def beat(database: Database) -> None:
    with database.write() as connection:
        write_fact(database, connection, FACT, str(now()))


def worker_is_alive(database: Database) -> bool:
    with database.read() as connection:
        return int(read_fact(connection, FACT) or 0) > now() - SILENCE
