"""Writes staged events to the log in short transactions, and takes them out again."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import sqlalchemy as sa

from store.bulk import event_batches
from store.database import Database
from store.fences import fences_of
from store.files.pace import Pace
from store.files.report import Progress
from store.files.workspace import Row, Workspace, batches, literal
from store.schema.imports import imports
from store.schema.log import events, fences, head
from store.values import user_digest

if TYPE_CHECKING:
    from engine.shop import Shop

SQLITE_CHUNK_ROWS = 8_000
POSTGRES_CHUNK_ROWS = 50_000  # its other writers do not wait for these
LOOKUP_ROWS = 5_000
ANALYZE_FROM_ROWS = 10_000
SKIP_DUPLICATES = "ON CONFLICT (user_id, identity) DO NOTHING"
COLUMNS = ("id", '"at"', "identity", "user_id", "item_id", "event", "trusted", "guest_id")
OPTIONAL_COLUMNS = ("event_id", "quantity", "value", "order_id", "recommendation_id")


def free_ids(database: Database, count: int) -> range:
    """Event ids below all that are in use, or ever were."""
    with database.read() as connection:
        lowest = [
            connection.scalar(sa.select(sa.func.min(column))) or 0
            for column in (events.c.id, imports.c.first_id)
        ]
    return range(min(0, *lowest) - count, min(0, *lowest))


def remove_events(database: Database, ids: range) -> int:
    """Delete the events with these ids, and count them."""
    pace, removed = Pace(database), 0
    for start in ids[::SQLITE_CHUNK_ROWS]:
        with pace.write() as connection:
            last = min(start + SQLITE_CHUNK_ROWS, ids.stop) - 1
            removed += connection.execute(events.delete().where(events.c.id.between(start, last))).rowcount
    return removed


class EventLoader:
    """Moves the workspace's table `events` into the database."""

    def __init__(self, database: Database, workspace: Workspace) -> None:
        self.database, self.workspace = database, workspace
        self.added = 0
        self.erased = 0  # events of deleted users, which stay out
        self._pace = Pace(database)
        self._written: list[tuple[range, str | None]] = []
        [counts] = workspace.rows(
            f"SELECT {', '.join(f'count({name})' for name in OPTIONAL_COLUMNS)} FROM events"
        )
        used = [name for name, count in zip(OPTIONAL_COLUMNS, counts, strict=True) if count]
        self._columns = [*COLUMNS, *used]

    def load(self, ids: range, progress: Progress) -> None:
        self._drop_own_exports()
        # In the order of the log's index, writes touch few pages, and one user's events lie together.
        self.workspace.run(f"""
            CREATE TABLE ordered AS FROM events ORDER BY user_id, identity;
            DROP TABLE events;
            CREATE VIEW ready AS SELECT rowid AS n, rowid + {ids.start} AS id, * FROM ordered""")
        size = SQLITE_CHUNK_ROWS if self.database.is_sqlite else POSTGRES_CHUNK_ROWS
        for start in range(0, len(ids), size):
            chunk = ids[start : start + size]
            self._load_chunk(f"(FROM ready WHERE n >= {start} AND n < {start + size})", chunk)
            progress(len(chunk))
        if self.added >= ANALYZE_FROM_ROWS and not self.database.is_sqlite:
            with self.database.read() as connection:
                connection.exec_driver_sql("ANALYZE events")  # or training would plan for the table as it was

    def observe(self, shop: "Shop") -> None:
        """Count the added events in a shop's trends. Chunks that went in unchanged need not be read back."""
        codes = " ".join(f"WHEN {literal(name)} THEN {code}" for name, code in shop.behaviors.codes.items())
        columns = f'item_id, CASE event {codes} END, "at", (hash(user_id) >> 1)::BIGINT, trusted'
        for ids, unchanged_rows in self._written:
            if unchanged_rows:
                item_ids, code, at, user_keys, trusted = self.workspace.arrays(
                    f"SELECT {columns} FROM {unchanged_rows}"
                )
                shop.count(np.column_stack((shop.slots(item_ids), code, at)), user_keys, trusted)
            else:
                for batch in event_batches(self.database, ids[0], ids[-1]):
                    shop.observe(batch)

    def _drop_own_exports(self) -> None:
        """An exported event that has no identity is a duplicate only of the very row that it came from."""
        candidates = self.workspace.stream("SELECT exported_from FROM events WHERE exported_from IS NOT NULL")
        stored = sa.select(events.c.id, events.c.item_id, events.c.event, events.c.at).where(
            events.c.identity.is_(None)
        )
        with self.database.read() as connection:
            found = (
                row
                for batch in batches(candidates, LOOKUP_ROWS)
                for row in connection.execute(
                    stored.where(events.c.id.in_([position for (position,) in batch]))
                ).all()
            )
            self.workspace.fill("stored", "position BIGINT, item TEXT, name TEXT, moment BIGINT", found)
        self.workspace.run("""
            DELETE FROM events USING stored
            WHERE exported_from = position AND item_id = item AND event = name AND "at" = moment""")

    def _load_chunk(self, rows: str, ids: range) -> None:
        """Write the rows. If one of their users was merged or deleted meanwhile, write them again."""
        known = self._fences(rows)
        while True:
            routed, erased = self._route(rows, known) if known else (rows, 0)
            added = self._insert(f"SELECT {', '.join(self._columns)} FROM {routed}")
            known, before = self._fences(rows), known
            if known == before:
                break
            remove_events(self.database, ids)
        if added:
            self._written.append((ids, rows if added == len(ids) and not known else None))
        self.added += added
        self.erased += erased

    def _fences(self, rows: str) -> set[Row]:
        """The fences of these rows' users and guests, as (id, moment, account id)."""
        with self.database.read() as connection:
            # A merge or a deletion that is under way holds this row.
            connection.execute(head.select().with_for_update(read=True)).all()
            if connection.scalar(sa.select(fences.c.at).limit(1)) is None:
                return set()
            named = self.workspace.rows(f"SELECT DISTINCT unnest([user_id, guest_id]) FROM {rows}")
            users = {user_digest(user): user for (user,) in named if user is not None}
            return {
                (users[digest], *fence)
                for digest, its in fences_of(connection, users).items()
                for fence in its
            }

    def _route(self, rows: str, known: set[Row]) -> tuple[str, int]:
        """The rows under their owners, as store.fences.owner_of decides, and how many belong to nobody."""
        self.workspace.fill("fences", "fenced TEXT, up_to BIGINT, account TEXT", known)
        # An export names the account. The guest who brought the event may have been deleted since.
        joined = f"""{rows} ASOF LEFT JOIN fences ON user_id = fenced AND "at" <= up_to
            ASOF LEFT JOIN fences AS guests(guest, guest_up_to, guest_account)
            ON guest_id = guest AND "at" <= guest_up_to"""
        erased = "(fenced IS NOT NULL AND account IS NULL) OR (guest IS NOT NULL AND guest_account IS NULL)"
        owned = "coalesce(account, user_id) AS user_id, coalesce(guest_id, fenced) AS guest_id"
        count = self.workspace.value(f"SELECT count(*) FROM {joined} WHERE {erased}")
        return f"(SELECT * REPLACE ({owned}) FROM {joined} WHERE NOT ({erased}))", count

    def _insert(self, query: str) -> int:
        columns = ", ".join(self._columns)
        return (
            self._insert_rows(query, columns) if self.database.is_sqlite else self._copy_rows(query, columns)
        )

    def _insert_rows(self, query: str, columns: str) -> int:
        rows: Sequence[Row] = self.workspace.rows(query)
        marks = ", ".join("?" * len(self._columns))
        insert = f"INSERT INTO events ({columns}) VALUES ({marks}) {SKIP_DUPLICATES}"
        with self._pace.write() as connection:
            return connection.exec_driver_sql(insert, rows).rowcount if rows else 0

    def _copy_rows(self, query: str, columns: str) -> int:
        path = self.workspace.folder / "chunk.csv"
        self.workspace.run(f"COPY ({query}) TO {literal(path)} (HEADER false)")
        with self._pace.write() as connection:
            connection.exec_driver_sql(
                f"CREATE TEMP TABLE arriving ON COMMIT DROP AS SELECT {columns} FROM events LIMIT 0"
            )
            driver = cast(Any, connection.connection.driver_connection)
            with (
                driver.cursor() as cursor,
                cursor.copy("COPY arriving FROM STDIN (FORMAT csv, ENCODING 'UTF8')") as copy,
            ):
                copy.write(path.read_bytes())
            insert = f"INSERT INTO events ({columns}) SELECT * FROM arriving {SKIP_DUPLICATES}"
            return connection.exec_driver_sql(insert).rowcount
