import threading
from pathlib import Path

import sqlalchemy as sa

from app.trainer import Trainer
from engine.events import DAY, now
from store.events import append
from store.runs import Cause, latest_run, queue_run, recent_runs
from store.schema.log import events
from store.schema.registry import models, training_runs
from tests.support.operations import Worker, training_child, wait_for_run
from tests.support.processes import PATIENCE_SECONDS, is_alive, wait_until


def view(item_id, at):
    return {"user_id": "u", "item_id": item_id, "event": "view", "at": at, "identity": None, "trusted": True}


def let_days_pass(database):
    with database.write() as connection:
        connection.execute(training_runs.update().values(started_at=now() - 3 * DAY))
        connection.execute(models.update().values(created_at=now() - 3 * DAY))


def has_loaded_torch(process):
    return any("libtorch" in Path(region.path).name for region in process.memory_maps())


def test_a_worker_with_little_data_says_so_and_applies_retention(installation, database):
    def stored():
        with database.read() as connection:
            return set(connection.scalars(sa.select(events.c.item_id)))

    append(database, [view("old", now() - 31 * DAY), view("recent", now() - 29 * DAY)])
    assert "nextbuy worker" in installation.run("worker", "--check", check=False).stderr
    with Worker(installation, retention_days=30) as worker:
        run = wait_for_run(database, queue_run(database, Cause.REQUEST).id)
        installation.run("worker", "--check")
        wait_until(lambda: stored() == {"recent"}, PATIENCE_SECONDS)
    assert (run.status, recent_runs(database, 5)) == ("skipped", [run])
    assert "Too little data" in run.detail
    assert worker.process.returncode == 0


def test_a_missed_night_is_skipped_if_nothing_changed(embedded, trained_shop):
    database = trained_shop.install(embedded).database
    let_days_pass(database)
    with Worker(embedded):
        run = wait_for_run(database, 2)
    assert (run.cause, run.status) == ("schedule", "skipped")
    assert "Nothing has changed" in run.detail


def test_a_missed_night_is_made_up_in_a_child_that_ends_with_the_worker(embedded, trained_shop):
    database = trained_shop.install(embedded).database
    let_days_pass(database)
    append(database, [view("i1", now())])
    with Worker(embedded) as worker:
        child = training_child(worker)
        wait_until(lambda: has_loaded_torch(child), PATIENCE_SECONDS)
        assert not has_loaded_torch(worker.family()[0])
        worker.process.terminate()
        assert worker.process.wait(PATIENCE_SECONDS) == 0
        assert not is_alive(child)
    run = latest_run(database)
    assert (run.cause, run.status, run.detail) == (
        "schedule",
        "failed",
        "The worker was stopped during training.",
    )


def test_a_training_that_takes_too_long_is_ended(embedded, trained_shop):
    database = trained_shop.install(embedded).database
    queue_run(database, Cause.REQUEST)
    settings = embedded.settings.model_copy(update={"train_timeout_hours": 1e-5})
    Trainer(settings, settings.registry(database), threading.Event()).step()
    assert latest_run(database).status == "failed"
    assert "NEXTBUY_TRAIN_TIMEOUT_HOURS" in latest_run(database).detail


def test_an_embedded_server_is_its_own_worker(embedded, trained_shop):
    with trained_shop.install(embedded).serve(train_in_server=None) as server:
        reply = server.client.post("/training-runs")
        assert (reply.status_code, reply.json()["status"]) == (202, "queued")
        child = training_child(server)
        wait_until(lambda: has_loaded_torch(child), PATIENCE_SECONDS)
        status = server.client.ok("GET", "/status")
        assert status["worker_alive"]
        assert status["current_run"]["id"] == reply.json()["id"]
        assert not has_loaded_torch(server.family()[0])
        server.process.terminate()
        server.process.wait(PATIENCE_SECONDS)
        assert not is_alive(child)


def test_only_the_embedded_default_trains_in_the_server(embedded):
    def trains(**values):
        return embedded.settings.model_copy(update={"train_in_server": None} | values).trains_in_server

    assert trains()
    assert not trains(train_in_server=False)
    assert not trains(database_url="postgresql://127.0.0.1/shop")
    assert trains(database_url="postgresql://127.0.0.1/shop", train_in_server=True)
