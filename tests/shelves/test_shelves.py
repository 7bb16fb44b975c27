"""Every shelf and every rule over HTTP, with a trained model."""

import csv
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from store.schema.log import events
from tests.support.nextbuy import Installation

OWN = [f"i{number}" for number in range(10, 130)]
# How to ask for each shelf, and the items it chooses from if that is not the whole catalogue.
SHELVES = {
    "recommend": ("GET", "/recommend/regular", {}, None),
    "dbmr": ("GET", "/recommend/regular", {"model": "dbmr"}, None),
    "dnclr": ("GET", "/recommend/regular", {"model": "dnclr"}, None),
    "unknown user": ("GET", "/recommend/nobody", {}, None),
    "passed events": ("POST", "/recommend", {"events": [{"item_id": "i3", "event": "view"}]}, None),
    "similar": ("GET", "/items/anchor/similar", {}, None),
    "bought together": ("GET", "/items/anchor/bought-together", {}, None),
    "basket": ("POST", "/bought-together", {"item_ids": ["anchor", "unknown"]}, None),
    "trending": ("GET", "/trending", {}, None),
    "recently viewed": ("GET", "/users/regular/recently-viewed", {}, OWN),
    "buy again": ("GET", "/users/collector/buy-again", {}, OWN),
    "rerank": ("POST", "/rerank", {"item_ids": OWN, "user_id": "regular"}, OWN),
}
every_shelf = pytest.mark.parametrize("shelf", SHELVES)


@pytest.fixture(scope="module")
def catalogue(trained_shop):
    with trained_shop.items.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {
        row["item_id"]: row | {"categories": row["categories"].split("|"), "price": float(row["price"])}
        for row in rows
        if row.get("available", "true").lower() == "true"
    }


@pytest.fixture(scope="module")
def shop(tmp_path_factory, trained_shop):
    with trained_shop.install(Installation(tmp_path_factory.mktemp("shelves"))).serve() as server:
        for user_id, event in (("regular", "view"), ("collector", "buy")):
            batch = [{"user_id": user_id, "item_id": item_id, "event": event} for item_id in OWN]
            server.client.ok("POST", "/events", batch)
        server.client.ok("PUT", "/items/anchor", {"categories": ["Anchors"], "available": False})
        yield server


def fetch(shop, shelf, /, **rules):
    method, path, own, _ = SHELVES[shelf]
    if method == "POST":
        return shop.client.ok(method, path, own | rules)
    return shop.client.ok(method, path, **own | rules)


def ids(reply):
    return [entry["item_id"] for entry in reply["items"]]


def pool(shelf, catalogue):
    return [item_id for item_id in SHELVES[shelf][3] or catalogue if item_id in catalogue]


def test_the_reply_to_recommend(shop, trained_shop):
    known, unknown = (shop.client.ok("GET", f"/recommend/{user_id}") for user_id in ("u1", "007"))
    assert (known["user_id"], known["model_version"], known["fallback"]) == (
        "u1",
        trained_shop.version,
        False,
    )
    assert (unknown["user_id"], unknown["fallback"], unknown["degraded"]) == ("007", True, False)
    for reply in (known, unknown):
        scores = [entry["score"] for entry in reply["items"]]
        assert len(set(ids(reply))) == 20
        assert scores == sorted(scores, reverse=True)
    assert known["recommendation_id"] != unknown["recommendation_id"]


@every_shelf
@settings(max_examples=15)
@given(data=st.data())
def test_a_filter_gives_exactly_the_items_it_allows(shop, catalogue, shelf, data):
    items = st.sampled_from(list(catalogue.values()))

    def some(value_of):
        return data.draw(st.lists(items.map(value_of), max_size=3))

    brands, colours = some(lambda item: item["brand"]), some(lambda item: item["colour"])
    categories, left_out = some(lambda item: item["categories"][0]), some(lambda item: item["item_id"])
    prices = sorted(some(lambda item: item["price"]))
    k = data.draw(st.sampled_from([1, 20, 200]))
    allowed = {
        item_id
        for item_id in pool(shelf, catalogue)
        if (item := catalogue[item_id])["brand"] in (brands or [item["brand"]])
        and item["colour"] in (colours or [item["colour"]])
        and (not categories or set(categories) & set(item["categories"]))
        and (len(prices) < 2 or prices[0] <= item["price"] <= prices[-1])
        and item_id not in left_out
    }
    bounds = {"min_price": prices[0], "max_price": prices[-1]} if len(prices) > 1 else {}
    attributes = [f"colour={colour}" for colour in colours]
    rules = {"brand": brands, "category": categories, "attribute": attributes, "exclude_id": left_out}
    shown = ids(fetch(shop, shelf, k=k, **rules, **bounds))
    assert set(shown) <= allowed
    assert len(set(shown)) == len(shown) == min(k, len(allowed))


@every_shelf
def test_caps_pins_boosts_and_cards(shop, catalogue, shelf):
    candidates = pool(shelf, catalogue)
    brands = Counter(
        catalogue[item_id]["brand"] for item_id in ids(fetch(shop, shelf, k=200, max_per_brand=1))
    )
    assert brands == Counter({catalogue[item_id]["brand"] for item_id in candidates})
    capped = ids(fetch(shop, shelf, k=200, max_per_category=2))
    assert max(Counter(name for item_id in capped for name in catalogue[item_id]["categories"]).values()) == 2

    plain = fetch(shop, shelf, k=10)
    first, last = plain["items"][0], ids(plain)[-1]
    [pinned] = fetch(shop, shelf, k=1, pin=[last], include="item")["items"]
    assert (pinned["item_id"], pinned["reason"]) == (last, "pinned")
    assert (pinned["item"]["title"], pinned["item"]["price"]) == (
        catalogue[last]["title"],
        catalogue[last]["price"],
    )

    [boosted] = fetch(shop, shelf, k=1, boost=[f"1000:item:{first['item_id']}"] * 2)["items"]
    assert boosted["score"] == pytest.approx(first["score"] + 13.8155, abs=0.5)


@every_shelf
def test_pages_never_repeat_while_events_arrive(shop, catalogue, shelf, unique):
    shown, cursor = [], {}
    while cursor is not None:
        page = fetch(shop, shelf, k=50, **cursor)
        shown += ids(page)
        cursor = page["next_cursor"] and {"cursor": page["next_cursor"]}
        rush = [{"user_id": unique(number), "item_id": shown[-1], "event": "buy"} for number in range(20)]
        shop.client.ok("POST", "/events", rush)
    assert sorted(shown) == sorted(pool(shelf, catalogue))


@every_shelf
def test_an_unavailable_item_is_on_no_shelf(shop, shelf):
    best = ids(fetch(shop, shelf))[0]
    shop.client.ok("PATCH", f"/items/{best}", {"available": False})
    try:
        assert best not in ids(fetch(shop, shelf, k=200, pin=[best]))
    finally:
        shop.client.ok("PATCH", f"/items/{best}", {"available": True})


def test_exclusions_and_reasons_follow_the_shopper(shop, catalogue, unique):
    client, user = shop.client, unique("user")
    viewed, carted, removed, bought, refunded = own = list(catalogue)[:5]
    steps = [(viewed, "view"), (carted, "cart"), (removed, "cart"), (removed, "remove_from_cart")]
    for item_id, event in [*steps, (bought, "buy"), (refunded, "buy"), (refunded, "refund")]:
        client.track(user, item_id, event)

    def missing(exclude):
        return set(own) - set(client.recommend(user, exclude=exclude, pin=own))

    assert (missing("none"), missing("bought"), missing("carted")) == (set(), {bought}, {bought, carted})
    assert missing("seen") >= {viewed, carted, removed, bought}
    entries = client.ok("GET", f"/recommend/{user}", k=200, exclude="none")["items"]
    reasons = {entry["item_id"]: entry["reason"] for entry in entries}
    assert [reasons[item_id] for item_id in (viewed, carted, bought)] == [
        "viewed",
        "in_cart",
        "bought_before",
    ]
    assert Counter(reasons.values()).items() >= {("viewed", 1), ("in_cart", 1), ("bought_before", 1)}
    assert {entry["related_item_id"] for entry in entries if "related_item_id" in entry} <= set(own)


def test_passed_events_count_like_stored_ones_and_are_not_stored(shop, catalogue, unique):
    def stored():
        with shop.installation.database.read() as connection:
            return connection.scalar(select(func.count()).select_from(events))

    user, (first, second, *_) = unique("user"), catalogue
    shop.client.track(user, first, "buy")
    before = stored()
    body = {"user_id": user, "events": [{"item_id": second, "event": "cart"}], "k": 200}
    entries = shop.client.ok("POST", "/recommend", body)["items"]
    assert {entry["item_id"]: entry["reason"] for entry in entries}[second] == "in_cart"
    assert first not in ids({"items": entries})
    assert (stored(), shop.client.history(user)) == (before, [(first, "buy")])


def test_rerank_keeps_purchases_and_puts_unknown_items_last_in_their_order(shop, catalogue):
    known = pool("rerank", catalogue)[:3]
    given_ids = ["z", known[0], "a", *known, 7]
    shown = ids(shop.client.ok("POST", "/rerank", {"user_id": "collector", "item_ids": given_ids}))
    assert (sorted(shown[:3]), shown[3:]) == (sorted(known), ["z", "a", "7"])


def test_filter_values_match_literally(shop):
    shop.client.ok(
        "PATCH", "/items/anchor", {"brand": "A, B*", "attributes": {"g:size": "a=b"}, "available": True}
    )
    try:
        for rule in ({"brand": "A, B*"}, {"attribute": "g:size=a=b"}):
            assert ids(fetch(shop, "trending", **rule)) == ["anchor"]
        for brand in ("A", "a, b*", "A, B", "%", "*"):
            assert ids(fetch(shop, "trending", brand=brand)) == []
    finally:
        shop.client.ok("PATCH", "/items/anchor", {"available": False})


VIEW = {"item_id": "i1", "event": "view"}


@pytest.mark.parametrize(
    ("shelf", "rule", "taken", "refused"),
    [
        ("recommend", "k", 200, 201),
        ("recommend", "k", 1, 0),
        ("recommend", "exclude", "carted", "cart"),
        ("recommend", "model", "trending", "best"),
        ("recommend", "at", "2020-01-01T00:00:00", "2099-01-01T00:00:00Z"),
        ("recommend", "at", 1_600_000_000_000, "yesterday"),
        ("recommend", "brand", ["x"] * 100, ["x"] * 101),
        ("recommend", "category", ["x"] * 100, ["x"] * 101),
        ("recommend", "attribute", ["x=y"] * 100, ["x=y"] * 101),
        ("recommend", "attribute", "colour=", "colour"),
        ("recommend", "min_price", 0, "nan"),
        ("recommend", "exclude_id", ["x"] * 1000, ["x"] * 1001),
        ("recommend", "pin", ["x"] * 200, ["x"] * 201),
        ("recommend", "boost", ["2:brand:x"] * 100, ["2:brand:x"] * 101),
        ("recommend", "boost", "1000:attribute:a=b", "1001:attribute:a=b"),
        ("recommend", "boost", "0.001:category:x", "2:colour:red"),
        ("recommend", "cursor", "", "not a cursor"),
        ("recommend", "shelf", "x" * 64, "x" * 65),
        ("rerank", "item_ids", [f"i{number}" for number in range(1000)], ["x"] * 1001),
        ("basket", "item_ids", ["x"] * 200, ["x"] * 201),
        ("passed events", "events", [VIEW] * 1000, [VIEW] * 1001),
        ("passed events", "events", [VIEW], [VIEW | {"event": "click"}]),
        ("passed events", "events", [VIEW | {"timestamp": 1e9}], [VIEW | {"timestamp": 4e9}]),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_rule_is_taken_up_to_its_limit_and_refused_by_name(shop, shelf, rule, taken, refused):
    fetch(shop, shelf, **{rule: taken})
    with pytest.raises(AssertionError, match=rf'answered 422: .*"loc":\["(query|body)","{rule}"'):
        fetch(shop, shelf, **{rule: refused})
