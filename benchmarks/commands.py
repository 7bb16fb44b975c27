"""Times commands, and the plainest load that the database itself can do."""

import csv
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil

from app.demo.local import LocalNextbuy
from benchmarks.results import Cost
from store.database import Database
from store.migrate import migrate

SAMPLE_SECONDS = 0.05
MEGABYTE = 1e6

# Real identities are hashes, so this one is scrambled too: it decides where a row lands in the index.
_UPSERT = """
INSERT INTO events (id, "at", identity, user_id, item_id, event, order_id, value)
SELECT n, seconds * 1000000, n * 2654435761 % 4294967296, user_id, item_id, event,
       order_id, value
FROM (SELECT row_number() OVER () AS n, * FROM staging) AS numbered WHERE true
ON CONFLICT (user_id, identity) DO NOTHING
"""


def time_command(shop: LocalNextbuy, *words: object) -> Cost:
    """Its wall time, and the most resident memory seen in it."""
    log, peak, began = shop.folder / "command.log", 0, time.perf_counter()
    with log.open("wb") as output, shop.started(*words, stdout=output, stderr=subprocess.STDOUT) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                peak = max(peak, watched.memory_info().rss)
                process.wait(SAMPLE_SECONDS)
    if process.returncode:
        raise SystemExit(f"`nextbuy {' '.join(map(str, words))}` failed:\n{log.read_text()[-2000:]}")
    return Cost(time.perf_counter() - began, peak / MEGABYTE)


def time_plain_import(location: str, events: Path) -> Cost:
    """COPY (on SQLite, executemany) and one upsert, into Nextbuy's own table in an empty database."""
    with closing(Database(location)) as database:
        migrate(database)
        began = time.perf_counter()
        with database.write() as connection, events.open(newline="") as file:
            driver: Any = connection.connection.driver_connection
            driver.execute(
                "CREATE TEMP TABLE staging "
                "(user_id TEXT, item_id TEXT, event TEXT, seconds BIGINT, order_id TEXT, value FLOAT)"
            )
            next(file)
            if database.is_sqlite:
                driver.executemany(
                    "INSERT INTO staging VALUES (?, ?, ?, ?, nullif(?, ''), nullif(?, ''))", csv.reader(file)
                )
            else:
                with driver.cursor().copy("COPY staging FROM STDIN (FORMAT csv)") as copy:
                    while block := file.read(1 << 20):
                        copy.write(block)
            driver.execute(_UPSERT)
        return Cost(time.perf_counter() - began)
