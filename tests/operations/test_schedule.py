import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from app.children import _describe_exit
from engine.errors import NextbuyError
from engine.events import DAY, HOUR, MINUTE, now
from engine.items import Item
from store import users
from store.catalogue import upsert_items
from store.events import append
from store.keys import Scope, create_key
from store.runs import (
    Cause,
    Run,
    RunStatus,
    find_run,
    latest_run,
    queue_run,
    recent_runs,
    training_is_idle,
    training_run,
)
from store.schema.registry import training_runs
from store.values import parse_moment
from training.schedule import Schedule, data_changed, due_cause

BERLIN = ZoneInfo("Europe/Berlin")
NIGHTLY = Schedule("0 2 * * *", ZoneInfo("UTC"))
MONDAY_NIGHT = parse_moment("2026-11-02T02:00:05Z")
LIVE = SimpleNamespace(created_at=MONDAY_NIGHT)


def record_run(database, at, status, cause=Cause.SCHEDULE):
    with database.write() as connection:
        row = {"cause": cause, "status": status, "queued_at": at, "started_at": at, "finished_at": at}
        connection.execute(training_runs.insert().values(row))


@pytest.mark.parametrize("eve", ["2026-03-27T12:00:00Z", "2026-10-23T12:00:00Z"])
def test_a_night_when_the_clocks_change_has_one_run(eve):
    moment, days = parse_moment(eve), []
    for _ in range(4):
        moment = Schedule("30 2 * * *", BERLIN).after(moment) + 5_000_000
        local = datetime.fromtimestamp(moment / 1e6, BERLIN)
        assert local.hour in (2, 3)
        days.append(local.day)
    assert days == list(range(days[0], days[0] + 4))


def test_missed_nights_are_made_up_once(database):
    record_run(database, MONDAY_NIGHT, RunStatus.PUBLISHED)
    assert due_cause(database, NIGHTLY, LIVE, MONDAY_NIGHT + 23 * HOUR) is None
    friday_noon = MONDAY_NIGHT + 4 * DAY + 10 * HOUR
    assert due_cause(database, NIGHTLY, LIVE, friday_noon) == Cause.SCHEDULE
    record_run(database, friday_noon, RunStatus.SKIPPED)
    assert due_cause(database, NIGHTLY, LIVE, friday_noon + 13 * HOUR) is None
    assert due_cause(database, NIGHTLY, LIVE, friday_noon + 14 * HOUR) == Cause.SCHEDULE


@pytest.mark.parametrize("live", [LIVE, None])
def test_failures_are_retried_ever_later_and_then_left_to_the_schedule(database, live):
    moment = MONDAY_NIGHT
    for minutes in (1, 15, 120):
        record_run(database, moment, RunStatus.FAILED)
        moment += minutes * MINUTE
        assert due_cause(database, NIGHTLY, live, moment - 1) is None
        assert due_cause(database, NIGHTLY, live, moment) == Cause.RETRY
    record_run(database, moment, RunStatus.FAILED)
    assert due_cause(database, NIGHTLY, live, moment + 12 * HOUR) is None
    assert due_cause(database, NIGHTLY, live, MONDAY_NIGHT + DAY) == Cause.SCHEDULE


def test_a_training_that_a_person_stopped_is_not_retried(database):
    record_run(database, MONDAY_NIGHT, RunStatus.FAILED, Cause.COMMAND)
    assert due_cause(database, NIGHTLY, LIVE, MONDAY_NIGHT + HOUR) is None


def test_attempts_with_too_little_data_do_not_delay_the_first_model(database):
    assert due_cause(database, NIGHTLY, None, MONDAY_NIGHT) == Cause.FIRST_MODEL
    for _ in range(5):
        record_run(database, MONDAY_NIGHT, RunStatus.FAILED, Cause.COMMAND)
    assert due_cause(database, NIGHTLY, None, MONDAY_NIGHT + 1) == Cause.FIRST_MODEL


def test_events_items_deletions_and_imports_are_changes_and_keys_are_not(installation, database):
    log = installation.folder / "log.csv"
    log.write_text("user_id,item_id,event\nv,i,buy\n")
    event = {"user_id": "u", "item_id": "i", "event": "view", "at": now(), "identity": None, "trusted": True}
    for change in (
        lambda: append(database, [event]),
        lambda: upsert_items(database, [Item("i")]),
        lambda: users.delete(database, "u"),
        lambda: installation.run("import", "events", log),
    ):
        with training_run(database) as run:
            run.finish(RunStatus.PUBLISHED)
        create_key(database, "", [Scope.READ])
        assert not data_changed(database)
        change()
        with pytest.raises(ZeroDivisionError), training_run(database):
            _ = 1 / 0
        assert data_changed(database)


def test_a_failure_is_recorded_without_text_that_could_name_a_user(embedded):
    with pytest.raises(KeyError) as crash, training_run(embedded.database):
        raise KeyError("user-42")
    detail = recent_runs(embedded.database, 1)[0].detail
    assert detail.startswith("KeyError in test_schedule.py, line")
    assert "user-42" not in detail + _describe_exit(1, "".join(traceback.format_exception(crash.value)))
    assert _describe_exit(1, "Error: Too little data.\n").endswith("Too little data.")


def test_a_run_records_how_it_ended(database):
    with training_run(database) as run:
        assert not training_is_idle(database)
        run.finish(RunStatus.REFUSED, "v1", "Worse.")
    with pytest.raises(NextbuyError), training_run(database):
        raise NextbuyError("Too little data.")
    failed, refused = recent_runs(database, 5)
    assert (refused.status, refused.version, refused.detail) == ("refused", "v1", "Worse.")
    assert (failed.status, failed.detail) == ("failed", "Too little data.")
    assert refused.finished_at >= refused.started_at


def test_a_second_training_waits_for_the_first(database):
    waiting = threading.Event()

    def train():
        with training_run(database, on_wait=waiting.set) as second:
            second.finish(RunStatus.PUBLISHED)

    with ThreadPoolExecutor() as pool, training_run(database) as first:
        pool.submit(train)
        assert waiting.wait(30)
        first.finish(RunStatus.PUBLISHED)
    later, earlier = recent_runs(database, 5)
    assert later.status == earlier.status == "published"
    assert later.started_at >= earlier.finished_at


def test_a_run_whose_process_vanished_is_closed(database):
    record_run(database, now(), RunStatus.RUNNING)
    assert training_is_idle(database)
    assert latest_run(database).status == "failed"


def test_concurrent_requests_share_one_queued_run_which_starts_once(database):
    with ThreadPoolExecutor(6) as pool:
        (run_id,) = set(pool.map(lambda _: queue_run(database, Cause.REQUEST).id, range(12)))
    with training_run(database, run_id) as run:
        assert queue_run(database, Cause.REQUEST).id != run_id
        run.finish(RunStatus.PUBLISHED)
    with pytest.raises(NextbuyError, match="not waiting"), training_run(database, run_id):
        pass
    Run(database, run_id).finish(RunStatus.FAILED)
    assert find_run(database, run_id).status == "published"
