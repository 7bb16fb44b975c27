from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.events import Behaviors, Event
from engine.index import VectorIndex
from engine.items import Item
from engine.recommender import Engine
from engine.rules import Filter, Rules
from engine.shop import Shop
from tests.support.logs import START, begin, clustered_rows, everything, ids, snapshot_of

CATALOGUE = [
    Item(
        f"i{n}",
        brand=f"b{n % 7}",
        categories=(f"c{n // 10}",),
        price=n,
        available=n % 11 > 0,
        group_id=f"g{n // 2}" if n % 10 < 2 else None,
        attributes={"colour": "red" if n % 3 else "blue"},
    )
    for n in range(150)
]
BY_ID = {item.item_id: item for item in CATALOGUE}
LABELS = [
    ("brand", "b1"),
    ("brand", "b2"),
    ("category", "c3"),
    ("attribute:colour", "red"),
    ("brand", "none"),
]
RULES = st.builds(
    Rules,
    k=st.integers(1, 200),
    exclude=st.sampled_from(["bought", "carted", "seen", "none"]),
    at=st.just(START),
    filter=st.none()
    | st.builds(Filter, st.lists(st.sampled_from(LABELS), max_size=3).map(tuple), st.none() | st.just(40.0)),
    max_per_brand=st.none() | st.integers(1, 3),
    excluded_ids=st.lists(st.sampled_from(list(BY_ID)), max_size=3).map(tuple),
    pinned_ids=st.lists(st.sampled_from(list(BY_ID)), max_size=3).map(tuple),
)
HISTORIES = st.lists(
    st.tuples(st.sampled_from(list(BY_ID)), st.sampled_from(["view", "cart", "buy"])), max_size=12
)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    snapshot = snapshot_of(clustered_rows(), CATALOGUE)
    build = begin(snapshot, tmp_path_factory.mktemp("rules"))
    build.fit_encoders(everything(snapshot))
    return build.bundle()


def engine_for(bundle, catalogue):
    shop = Shop(Behaviors())
    shop.list_items(catalogue)
    shop.observe([Event(*row) for row in clustered_rows()])
    return Engine(shop, bundle)


@pytest.fixture(scope="module")
def engine(bundle):
    return engine_for(bundle, CATALOGUE)


def product(item_id):
    return BY_ID[item_id].group_id or item_id


def allowed_items(rules, history):
    """Worked out from the docs' words, with sets."""
    last = {product(item_id): event for item_id, event in history if event != "view"}
    bought = {product(item_id) for item_id, event in history if event == "buy"}
    barred = {"none": set(), "bought": bought, "carted": set(last), "seen": {product(i) for i, _ in history}}
    barred = barred[rules.exclude] | set(map(product, rules.excluded_ids))
    wanted = rules.filter or Filter()

    def matches(item):
        has = {
            ("brand", item.brand),
            ("category", *item.categories),
            ("attribute:colour", item.attributes["colour"]),
        }
        fields = {field for field, _ in wanted.labels}
        return {field for field, _ in has & set(wanted.labels)} == fields and item.price >= (
            wanted.min_price or 0
        )

    return {
        item.item_id
        for item in CATALOGUE
        if item.available and matches(item) and product(item.item_id) not in barred
    }


@given(RULES, HISTORIES, st.sampled_from(["auto", "dbmr", "dnclr", "trending"]))
def test_a_list_holds_exactly_what_the_rules_allow(engine, rules, history, model):
    shopper = engine.shop.shopper("u1", [(*event, START + at) for at, event in enumerate(history)])
    shelf, allowed = engine.recommend(shopper, rules, model), allowed_items(rules, history)
    shown, scores = ids(shelf), [entry["score"] for entry in shelf.items]
    assert set(shown) <= allowed
    assert len(set(map(product, shown))) == len(shown)
    assert scores == sorted(scores, reverse=True)
    if rules.max_per_brand:
        brands = Counter(BY_ID[item_id].brand for item_id in shown)
        assert max(brands.values(), default=0) <= rules.max_per_brand
        ungrouped = Counter(BY_ID[item_id].brand for item_id in allowed if not BY_ID[item_id].group_id)
        assert len(shown) >= min(
            rules.k, sum(min(count, rules.max_per_brand) for count in ungrouped.values())
        )
    else:
        assert len(shown) == min(rules.k, len(set(map(product, allowed))))


@given(RULES, RULES, HISTORIES)
def test_what_is_kept_from_one_request_changes_no_other(engine, earlier, rules, history):
    rows = [(*event, START + at) for at, event in enumerate(history)]
    warm = engine.shop.shopper("u1", rows)
    engine.recommend(warm, earlier)
    assert engine.recommend(warm, rules) == engine.recommend(engine.shop.shopper("u1", rows), rules)


def test_a_filter_that_leaves_30_of_100000_is_ranked_for_the_user(bundle):
    rare = [Item(f"i{n}", brand="rare") for n in range(20, 50)]
    engine = engine_for(bundle, [*(Item(f"filler{n}", brand="common") for n in range(100_000)), *rare])
    rules = Rules(50, "none", START, Filter((("brand", "rare"),)))
    for first in (22, 42):
        shopper = engine.shop.shopper("new", [(f"i{first + n}", "view", START + n) for n in range(3)])
        shown = [int(item_id[1:]) for item_id in ids(engine.recommend(shopper, rules))]
        assert sorted(shown) == list(range(20, 50))
        assert {number // 10 for number in shown[:6]} == {first // 10}


def test_labels_survive_many_changes_to_the_catalogue():
    shop = Shop(Behaviors())
    for revision in range(40):
        shop.list_items(
            Item(f"i{n}", brand=f"b{(n + revision) % 50}", categories=("c",) * (n % 2)) for n in range(100)
        )
    rules = Rules(filter=Filter((("brand", "b0"), ("category", "c"))))
    assert sorted(ids(Engine(shop, None).trending(shop.shopper(None, []), rules))) == ["i11", "i61"]


def test_the_approximate_index_reports_the_recall_it_has(monkeypatch, tmp_path):
    monkeypatch.setattr("engine.index.EXACT_UP_TO", 1000)
    random = np.random.default_rng(0)
    centres = random.standard_normal((50, 16))
    table, queries = (
        (centres[random.integers(50, size=count)] + 0.5 * random.standard_normal((count, 16))).astype(
            np.float32
        )
        for count in (6000, 300)
    )
    rows = np.arange(0, 6000, dtype=np.int32)
    index = VectorIndex.build(table, rows)
    reported = index.calibrate(rows, queries[:200])
    index.save(tmp_path / "index")
    index = VectorIndex.load(tmp_path / "index", table)
    kept = [
        np.isin(index.search(query, 20), np.argsort(-table @ query)[:20]).mean() for query in queries[200:]
    ]
    assert not index.exact
    assert np.mean(kept) >= 0.95
    assert reported == pytest.approx(np.mean(kept), abs=0.03)
