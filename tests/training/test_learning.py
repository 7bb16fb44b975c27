"""Seeded checks, on generated logs, that the models learn and that the measuring is honest."""

from dataclasses import replace

import numpy as np
import pytest

from engine.arrays import NO_SLOTS
from engine.events import DAY, Behaviors
from engine.features import KNOWN_CONVERSION, KNOWN_SHOPPERS, NEIGHBOURS_CONVERSION
from engine.items import Item
from engine.recommender import Engine
from engine.rules import Rules
from models.facts import item_facts
from models.links import link_items
from tests.support.logs import QUICK, START, begin, clustered_rows, everything, ids, snapshot_of
from training import gate
from training.contest import contest
from training.evaluate import hold_out
from training.lists import ListCollector
from training.plan import plan
from training.replay import replay
from training.scoring import estimate, grade
from training.splits import Queries, Split


class Trial:
    """Trains on the earlier part of a log, as `nextbuy evaluate` does."""

    def __init__(self, rows, folder, catalogue=()):
        self.snapshot = snapshot_of(rows, catalogue)
        self.split = hold_out(self.snapshot, 400, seed=0)
        earlier = self.snapshot.with_log(self.snapshot.log.take(self.split.known))
        self.build = begin(earlier, folder)
        self.collector = self.build.collect_lists(plan(earlier, None, np.random.default_rng(0)).folds)
        self.build.fit_ranker(self.collector)
        self.build.refresh(everything(earlier))
        self.bundle = self.build.bundle()
        self.scorecard = contest(self.snapshot, self.split, self.bundle, [10])

    def recall(self, name, segment="overall"):
        return self.scorecard.grades(name, segment)[:, 0, 0].mean()

    def ndcg(self, name, segment="overall"):
        return self.scorecard.grades(name, segment)[:, 0, 1].mean()


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    return Trial(clustered_rows(users=600, clusters=20, size=16), tmp_path_factory.mktemp("trial"))


def test_each_model_finds_unseen_items_that_trending_cannot(trial):
    assert trial.recall("trending", "unseen") < 0.15
    for name in ("auto", "dbmr", "dnclr"):
        assert trial.recall(name, "unseen") > 0.6
    assert trial.ndcg("auto") > trial.ndcg("touched_first") + 0.03


def assert_gets_better(curve):
    (_, _, at_first), *later = curve
    assert max(score for _, _, score in later) > at_first + 0.02 * abs(at_first)
    assert later[-1][1] < later[0][1]


@pytest.mark.parametrize("name", ["dbmr", "ranker"])
def test_a_model_gets_better_than_it_started(trial, name):
    assert_gets_better(trial.build.report["curves"][name])


def test_dnclr_learns_an_order_that_the_graph_cannot_show(tmp_path):
    """Everyone walks the same way round a ring of items, and buys the last."""
    rows = [
        (f"u{user}", f"i{(user + step) % 60}", "buy" if step == 5 else "view", START + user * DAY + step)
        for user in range(900)
        for step in range(6)
    ]
    snapshot = snapshot_of(rows)
    build = begin(snapshot, tmp_path, replace(QUICK, dnclr=replace(QUICK.dnclr, steps=120)))
    build.fit_encoders(everything(snapshot))
    assert_gets_better(build.encoders.curves["dnclr"])
    engine = Engine(snapshot.shop(), build.bundle())
    engine.shop.catalogue.sight(build.space.slots)
    shopper = engine.shop.shopper("new", [(f"i{20 + step}", "view", START + step) for step in range(5)])
    assert set(ids(engine.recommend(shopper, Rules(2, "seen"), "dnclr"))) <= {"i25", "i26", "i27"}


@pytest.mark.parametrize("dated", [True, False], ids=["timed", "unordered"])
def test_a_planted_leak_stays_out(tmp_path, dated):
    """Every purchase is of an item that nobody else touches. Only a look at the answers could find one."""
    rows = [
        (user, f"secret-{number}" if event == "buy" else item, event, at)
        for number, (user, item, event, at) in enumerate(clustered_rows(dated=dated))
    ]
    trial = Trial(rows, tmp_path)
    assert len(trial.scorecard.users["overall"]) > 50
    assert {name: trial.recall(name) for name in trial.scorecard.contenders} == dict.fromkeys(
        trial.scorecard.contenders, 0
    )
    assert not trial.collector.users

    leaky = begin(trial.snapshot, tmp_path / "leaky")
    leaky.fit_encoders(everything(trial.snapshot))
    leaky.refresh(everything(trial.snapshot))
    engine = Engine(trial.snapshot.shop(), leaky.bundle())
    engine.shop.catalogue.sight(leaky.space.slots)
    found = [
        engine.shop.vocabulary.ids[moment.bought[0]]
        in ids(engine.recommend(moment.shopper, Rules(50), "dbmr"))
        for moment in replay(trial.snapshot, engine.shop, trial.split)
    ]
    assert np.mean(found) > 0.1


@pytest.mark.parametrize("dated", [True, False], ids=["timed", "unordered"])
def test_the_ranker_and_the_gate_have_labels_of_their_own(dated):
    stages = plan(snapshot_of(clustered_rows(dated=dated)), None, np.random.default_rng(0))
    splits = [*stages.folds, stages.gate]
    for number, split in enumerate(splits):
        answers = np.concatenate([np.arange(*span) for span in zip(*split.queries[1:3], strict=True)])
        unaware = splits[: number + 1] if dated or split is stages.gate else [split]
        for other in splits:
            is_unaware = any(other is one for one in unaware)
            assert not other.known[answers].any() if is_unaware else other.known[answers].all()


def test_an_old_export_served_today_is_no_worse_than_the_plain_rule(trial):
    shop = trial.snapshot.shop()
    engines, gains = (Engine(shop, trial.bundle), Engine(shop, None)), []
    for moment in replay(trial.snapshot, shop, trial.split):
        rules, wanted = Rules(10, "none", moment.at + 3000 * DAY), set(moment.bought.tolist())
        lists = [
            shop.vocabulary.find(ids(engine.recommend(moment.shopper, rules))).tolist() for engine in engines
        ]
        gains.append(grade(lists[0], wanted, 10)[1] - grade(lists[1], wanted, 10)[1])
    assert np.mean(gains) > 0


def test_a_bot_does_not_distort_the_model(trial, tmp_path):
    random = np.random.default_rng(0)
    bot = [
        ("bot", f"i{item}", "buy" if number % 10 == 0 else "view", START + number * 30 * DAY // 100_000)
        for number, item in enumerate(random.integers(320, size=100_000))
    ]
    flooded = Trial(clustered_rows(users=600, clusters=20, size=16) + bot, tmp_path)
    assert len(flooded.snapshot.log) == len(trial.snapshot.log)
    for name in ("auto", "dbmr", "dnclr"):
        assert flooded.recall(name, "unseen") > trial.recall(name, "unseen") - 0.05


def test_the_gate_refuses_a_model_trained_on_shuffled_labels(trial, tmp_path):
    known = trial.snapshot.log.take(trial.split.known)
    known.events[:, 0] = np.random.default_rng(0).permutation(known.slots)
    shuffled = trial.snapshot.with_log(known)
    build = begin(shuffled, tmp_path)
    build.fit(plan(shuffled, None, np.random.default_rng(0)).folds)
    verdict = gate.judge(
        contest(trial.snapshot, trial.split, build.bundle(), [gate.K], trial.bundle), ["live"]
    )
    assert not verdict.passed
    assert "worse than the live model" in verdict.reason
    rivals = ["live", "touched_first", "trending"]
    assert gate.judge(
        contest(trial.snapshot, trial.split, trial.bundle, [gate.K], trial.bundle), rivals
    ).passed


def test_a_probe_finds_a_model_whose_scores_are_not_numbers(tmp_path):
    snapshot = snapshot_of(clustered_rows(users=40))
    build = begin(snapshot, tmp_path)
    build.fit_encoders(everything(snapshot))
    build.bundle()
    assert gate.probe(tmp_path, snapshot) is None
    build.encoders.dnclr.model.user.sharpness.data[:] = np.nan
    build.bundle()
    assert "not a number" in gate.probe(tmp_path, snapshot)


@pytest.mark.parametrize("chain", [("buy",), ("glance", "read", "share", "save", "subscribe")])
def test_any_chain_of_behaviors_trains_and_serves(tmp_path, chain):
    rows = [
        (user, item, chain[n % len(chain)], at)
        for n, (user, item, _, at) in enumerate(clustered_rows(users=60))
    ]
    snapshot = snapshot_of(rows, [Item(f"i{n}") for n in range(130)], Behaviors(chain))
    build = begin(snapshot, tmp_path)
    build.fit(plan(snapshot, None, np.random.default_rng(0)).folds)
    build.bundle()
    assert gate.probe(tmp_path, snapshot) is None


def test_the_same_seed_gives_the_same_bundle(tmp_path):
    snapshot = snapshot_of(clustered_rows(users=60))

    def checksums(seed, name):
        build = begin(snapshot, tmp_path / name, replace(QUICK, seed=seed))
        build.fit(plan(snapshot, None, np.random.default_rng(seed)).folds)
        return build.bundle().manifest.checksums

    first = checksums(1, "first")
    assert checksums(1, "again") == first
    assert checksums(2, "other")["dbmr_items.npy"] != first["dbmr_items.npy"]


def test_grades_and_intervals_by_hand():
    assert grade([7, 1, 8, 2], {1, 2, 3}, 2) == pytest.approx(
        (1 / 2, (1 / np.log2(3)) / (1 + 1 / np.log2(3)))
    )
    values = np.array([0.0, 0, 1, 1])
    assert estimate(values, np.arange(4)) == pytest.approx((0.5, values.std(ddof=1) / 2))
    assert estimate(values, np.array([0, 0, 1, 1])) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize("days", [1, 2, 3])
def test_a_log_with_few_distinct_moments_trains(tmp_path, days):
    rows = [(*row[:3], START + row[3] // DAY % days * DAY) for row in clustered_rows(users=60)]
    snapshot = snapshot_of(rows)
    build = begin(snapshot, tmp_path)
    build.fit(plan(snapshot, None, np.random.default_rng(0)).folds)
    build.bundle()
    assert gate.probe(tmp_path, snapshot) is None


def test_a_later_cancellation_does_not_reach_back_into_a_replayed_history():
    story = [("a", "cart"), ("b", "buy"), ("c", "buy"), ("a", "remove_from_cart"), ("c", "refund")]
    snapshot = snapshot_of(
        [*(("ann", *step, START + at) for at, step in enumerate(story)), *clustered_rows(users=9)]
    )
    one = np.array([1])
    split = Split(everything(snapshot), Queries(one - 1, one, one + 2, one + START))
    (moment,) = replay(snapshot, snapshot.shop(), split)
    assert moment.shopper.rows() == [("a", "cart", START)]
    assert [snapshot.item_ids[slot] for slot in moment.bought] == ["b"]


def test_only_purchases_that_could_be_shown_are_asked_for():
    snapshot = snapshot_of(clustered_rows(users=60), [Item(f"i{n}") for n in range(0, 120, 2)])
    moments = replay(snapshot, snapshot.shop(), hold_out(snapshot, 400, seed=0))
    assert {int(snapshot.item_ids[slot][1:]) % 2 for moment in moments for slot in moment.bought} == {0}


def test_thinned_lists_keep_their_answers_and_their_weight(trial):
    def collected(thinning):
        shop, collector = trial.snapshot.shop(), ListCollector(thinning)
        collector.collect(Engine(shop, trial.bundle), replay(trial.snapshot, shop, trial.split), NO_SLOTS)
        return collector.lists()

    whole, thinned = collected(1), collected(4)
    assert len(thinned.plain) < 0.9 * len(whole.plain)
    assert thinned.plain[thinned.bought].tolist() == whole.plain[whole.bought].tolist()
    assert np.exp(thinned.plain).sum() == pytest.approx(np.exp(whole.plain).sum(), rel=0.02)


def test_an_item_is_told_apart_by_what_its_neighbours_sell(tmp_path):
    """Neither of two items was ever bought. One is compared with an item that always is."""
    rows = [
        (f"{shelf}{user}", item, event, 0)
        for shelf, outcome in (("selling", "buy"), ("idle", "view"))
        for user in range(30)
        for item, event in ((shelf, "view"), (f"{shelf} rival", "view"), (f"{shelf} rival", outcome))
    ]
    snapshot = snapshot_of(rows)
    space = begin(snapshot, tmp_path).space
    data = space.interactions(everything(snapshot))
    facts = item_facts(data, *link_items(data, space.sellable, 4))
    selling, idle = (facts[space.row_of[snapshot.item_ids.index(item)]] for item in ("selling", "idle"))
    own, nearby = KNOWN_CONVERSION - KNOWN_SHOPPERS, NEIGHBOURS_CONVERSION - KNOWN_SHOPPERS
    assert selling[own] == idle[own]
    assert selling[nearby] > 10 * idle[nearby]


def test_items_with_neither_events_nor_text_take_no_room_in_the_models(tmp_path):
    catalogue = [Item(f"i{number}") for number in range(1000)]
    snapshot = snapshot_of(clustered_rows(), catalogue)
    texts = np.zeros((len(snapshot.item_ids), 8), np.float32)
    texts[snapshot.item_ids.index("i999"), 0] = 1
    slots = begin(snapshot, tmp_path, texts=texts).space.slots
    assert {snapshot.item_ids[slot] for slot in slots} == {f"i{number}" for number in (*range(120), 999)}


def test_popular_candidates_are_cut_only_where_nobody_buys_them(tmp_path, monkeypatch):
    monkeypatch.setattr("training.build.TELLING_LISTS", 100)
    loyal = [
        (f"u{user}", f"i{user % 12 * 10}", "view", START - DAY) for user in range(240)
    ] + clustered_rows()
    # Each day has a new item that everyone buys, and that no model can have learned.
    fickle = [
        (user, f"craze{at // DAY}" if event == "buy" else item, event, at) for user, item, event, at in loyal
    ]
    cut, kept = Trial(loyal, tmp_path / "loyal"), Trial(fickle, tmp_path / "fickle")
    assert (cut.bundle.manifest.popularity_pays, kept.bundle.manifest.popularity_pays) == (False, True)
    assert min(cut.recall("auto", "unseen"), kept.recall("auto", "unseen")) > 0.6
