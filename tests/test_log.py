"""The log in SQL: appending, reading, the trend checkpoint and retention."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from engine.events import DAY, UNDATED, Behaviors, now
from engine.shop import Shop
from store import users
from store.database import Database
from store.events import append
from store.fences import Fence, put_fence
from store.journal import Change, announce, lock_log
from store.migrate import migrate
from store.reading import PLAIN_HISTORY_ROWS, TAIL_POSITIONS, Reader
from store.retention import expire_events, prune_changes
from store.schema.log import changes, fences
from store.trends import Checkpoint, read_checkpoint, rebuild_checkpoint, save_progress
from tests.support.processes import wait_until

PAST = 1_700_000_000_000_000


def row(item_id, at=PAST, event="view", user_id="u"):
    return {
        "user_id": user_id,
        "item_id": item_id,
        "event": event,
        "at": at,
        "identity": None,
        "trusted": True,
    }


def history(database, user_id="u"):
    return Reader(database).histories([user_id])[0].rows


def test_a_reader_of_the_tail_skips_nothing_while_writers_race(database):
    def write(writer):
        for number in range(25):
            append(database, [row(f"{writer}-{number}-{line}") for line in range(30)])

    reader, position, seen = Reader(database), 0, []
    with ThreadPoolExecutor(4) as threads:
        writers = [threads.submit(write, writer) for writer in range(4)]

        def read_on():
            nonlocal position
            is_over = all(writer.done() and not writer.result() for writer in writers)
            tail = reader.tail(position)
            position = tail.position
            seen.extend(event.item_id for _, event in tail.events)
            return is_over and tail.position == tail.head

        wait_until(read_on)
    assert len(seen) == len(set(seen)) == 3000 > TAIL_POSITIONS


def test_an_append_that_waited_for_a_merge_obeys_it(postgres):
    database = Database(postgres.new_database())
    migrate(database)

    def is_waiting():
        with database.read() as watcher:
            return watcher.scalar(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    with ThreadPoolExecutor(1) as threads:
        with database.write() as connection:
            lock_log(connection)
            appended = threads.submit(append, database, [row("i1", user_id="guest")])
            wait_until(is_waiting)
            put_fence(connection, "guest", Fence(now(), "account"))
        assert [event["user_id"] for event in appended.result().stored] == ["account"]
    database.close()


@pytest.mark.parametrize("distinct_moments", [1, 30, 100_000])
def test_a_long_history_is_cut_in_sql_to_the_same_state(database, distinct_moments):
    rng, names = random.Random(1), ["view", "cart", "buy", "refund", "remove_from_cart"]
    rows = [
        (f"i{rng.randrange(300)}", rng.choice(names), PAST + rng.randrange(distinct_moments))
        for _ in range(PLAIN_HISTORY_ROWS + 1000)
    ]
    append(database, [row(item_id, at, event) for item_id, event, at in rows])
    shop, loaded = Shop(Behaviors()), history(database)
    assert shop.shopper("u", loaded).rows() == shop.shopper("u", rows).rows()
    assert len(loaded) < 2500 or distinct_moments == 1


def test_a_worker_never_saves_over_a_better_checkpoint(database):
    save_progress(database, Checkpoint(5, 0, b"first"))
    save_progress(database, Checkpoint(4, 0, b"behind"))
    assert read_checkpoint(database) == Checkpoint(5, 0, b"first")
    rebuild_checkpoint(database, Behaviors())
    rebuilt = read_checkpoint(database)
    save_progress(database, Checkpoint(9, 0, b"unaware"))
    assert read_checkpoint(database) == rebuilt
    save_progress(database, Checkpoint(9, rebuilt.revision, b"ahead"))
    assert read_checkpoint(database).trends == b"ahead"


def test_retention_removes_only_what_is_dated_and_old(database, monkeypatch):
    monkeypatch.setattr("store.retention.SLICE_ROWS", 2)
    append(database, [*[row("old")] * 5, row("undated", UNDATED), row("recent", PAST + DAY)])
    assert expire_events(database, Behaviors(), before=PAST + DAY) == 5
    assert sorted(item_id for item_id, _, _ in history(database)) == ["recent", "undated"]
    assert Reader(database).tail(0).changes == [(Change.HISTORY, None)]


def test_deleting_again_keeps_the_moment_of_the_first_deletion(database):
    moments = []
    for _ in range(2):
        users.delete(database, "u")
        with database.read() as connection:
            moments.append(connection.scalar(sa.select(sa.func.min(fences.c.at))))
    assert moments[0] == moments[1] > PAST


def test_only_old_notices_are_pruned(database):
    with database.write() as connection:
        announce(connection, Change.KEYS)
        connection.execute(changes.update().values(at=now() - 2 * DAY))
        announce(connection, Change.MODEL)
    prune_changes(database)
    assert Reader(database).tail(0).changes == [(Change.MODEL, None)]
