"""`nextbuy train` and `nextbuy evaluate`, as people run them."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest

from app.demo.local import free_port
from engine.events import DAY
from engine.items import Item
from engine.recommender import Engine
from engine.rules import Rules
from store.catalogue import upsert_items
from store.runs import recent_runs
from tests.support.logs import QUICK, clustered_rows, ids
from tests.support.nextbuy import COMMAND
from training.pipeline import Job, train

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def load(installation, rows):
    file = installation.folder / "events.csv"
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([("user_id", "item_id", "event", "timestamp"), *rows])
    installation.run("import", "events", file)


def registry_of(installation):
    return installation.settings.registry(installation.database)


def train_quickly(installation, **options):
    job = Job(installation.database, installation.settings.chain, recipe=QUICK, **options)
    return train(job, registry_of(installation))


def test_too_little_data_is_a_clear_message(embedded):
    load(embedded, clustered_rows(users=3))
    for command in ("train", "evaluate"):
        done = embedded.run(command, check=False)
        assert done.returncode == 1
        assert "Too little data to train: the log has 9 of 30 'buy' events, 3 of 5 users" in done.stderr
    assert "Too little data" in recent_runs(embedded.database, 1)[0].detail


def test_the_least_data_that_is_enough_trains(embedded):
    load(embedded, clustered_rows(users=10))
    assert train_quickly(embedded).state == "live"
    assert train_quickly(embedded).state == "live"


def test_evaluate_reports_every_model_and_publishes_nothing(embedded):
    load(embedded, clustered_rows(users=100))
    report = json.loads(embedded.run("evaluate", "--json", "-k", 3, "-k", 10).stdout)
    assert list(report["models"]) == ["auto", "dbmr", "dnclr", "trending", "touched_first"]
    auto = report["models"]["auto"]
    assert list(auto["unseen"]) == ["recall@3", "recall@10", "ndcg@3", "ndcg@10"]
    assert auto["overall"]["recall@10"]["low"] > report["models"]["trending"]["overall"]["recall@10"]["high"]
    assert auto["coverage"] > report["models"]["trending"]["coverage"]
    assert registry_of(embedded).live() is None


def test_the_gate_compares_on_purchases_that_the_live_model_never_saw(embedded, monkeypatch):
    def later(days, seed):
        return [(*row[:3], row[3] + days * DAY) for row in clustered_rows(users=500, clusters=20, seed=seed)]

    load(embedded, later(0, seed=0))
    train_quickly(embedded)
    assert train_quickly(embedded).report["gate"]["reason"].endswith("worse than: trending.")
    load(embedded, later(31, seed=1))
    good = train_quickly(embedded)
    assert good.state == "live"
    assert "the live model" in good.report["gate"]["reason"]

    load(embedded, later(62, seed=2))
    snapshot = Job.snapshot

    def with_shuffled_labels(job):
        taken = snapshot(job)
        learned_from = taken.log.moments < np.quantile(taken.log.moments, 0.94)
        taken.log.events[learned_from, 0] = np.random.default_rng(0).permutation(
            taken.log.slots[learned_from]
        )
        return taken

    monkeypatch.setattr(Job, "snapshot", with_shuffled_labels)
    bad = train_quickly(embedded)
    assert bad.state == "refused"
    assert "worse than the live model" in bad.refusal
    assert registry_of(embedded).live().version == good.version


def test_a_memory_budget_keeps_the_newest_events(installation):
    rows = clustered_rows()
    load(installation, rows)
    report = train_quickly(installation, memory_gb=0.001).report
    assert report["window"]["events"] == 1000
    assert report["window"]["first_at"] == sorted(at for *_, at in rows)[-1000]
    assert "only the newest 1,000 events" in report["notes"][0]


def test_two_ranks_train_as_well_as_one(embedded):
    load(embedded, clustered_rows(users=300, clusters=20))
    embedded.run("train")
    alone = registry_of(embedded).live()
    address = ["--master-addr", "127.0.0.1", "--master-port", str(free_port()), "--local-addr", "127.0.0.1"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *address]
    environment = embedded.environment() | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [*launcher, "--no-python", *COMMAND, "train"],
        env=environment,
        cwd=embedded.folder,
        capture_output=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr.decode()
    together = registry_of(embedded).live()
    assert together.version != alone.version
    assert len(recent_runs(embedded.database, 10)) == 2
    for name in ("dbmr", "dnclr"):
        one, two = ([score for _, _, score in record.report["curves"][name]] for record in (alone, together))
        assert two != one
        assert max(two) == pytest.approx(max(one), rel=0.15)


TOPICS = {
    "tea": ["green tea leaves", "black tea bags", "herbal tea infusion", "oolong tea", "jasmine tea"],
    "bike": ["bicycle tyre", "bike chain", "cycling helmet", "bicycle pump", "bike saddle"],
    "dog": ["dog leash", "puppy food", "dog chew toy", "dog collar", "kennel for dogs"],
}


@pytest.fixture
def worded(embedded):
    """Three clusters of ten items, and one more of each topic that has no events."""
    titles = [
        f"{adjective} {title}"
        for titles in TOPICS.values()
        for title in titles
        for adjective in ("Fine", "Plain")
    ]
    items = [Item(f"i{number}", title) for number, title in enumerate(titles)]
    items += [
        Item("tea", "Earl Grey loose tea"),
        Item("bike", "Bicycle brake pads"),
        Item("dog", "Dog biscuits"),
    ]
    upsert_items(embedded.database, items)
    load(embedded, clustered_rows(users=90, clusters=3))
    return embedded


def test_an_item_with_text_and_no_events_is_recommended_and_encodings_are_cached(worded, monkeypatch):
    record = train_quickly(worded, text_encoder=ENCODER)
    assert record.manifest.text_encoder == ENCODER
    shop = Job(worded.database, worded.settings.chain).snapshot().shop()
    engine = Engine(shop, registry_of(worded).load(record.version))
    for cluster, topic in enumerate(TOPICS):
        shopper = shop.shopper("new", [(f"i{cluster * 10 + n}", "view", 1 + n) for n in range(10)])
        for model in ("auto", "dbmr"):
            assert ids(engine.recommend(shopper, Rules(1, "seen"), model)) == [topic]

    monkeypatch.setattr("training.texts.TextEncoder", lambda name: pytest.fail("encoded a text again"))
    assert train_quickly(worded, text_encoder=ENCODER).manifest.text_encoder == ENCODER


def test_training_goes_on_without_an_encoder_that_cannot_be_loaded(worded, tmp_path):
    record = train_quickly(worded, text_encoder=str(tmp_path / "no" / "such" / "folder"))
    assert record.state == "live"
    assert record.manifest.text_encoder is None
    assert "Trained without item text" in record.report["notes"][0]
