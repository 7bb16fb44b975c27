import random

from engine.events import DAY, HOUR, SECOND, Behaviors, Event
from engine.items import Item
from engine.popular import Popular
from engine.recommender import Engine
from engine.rules import Rules
from engine.saved_trends import SavedTrends
from engine.selection import Selection
from engine.shop import Shop
from tests.support.logs import START, ids


def crowd(item_id, count, at, event="view"):
    return [Event(f"{item_id}-{event}-{number}", item_id, event, at) for number in range(count)]


def shop_after(*batches):
    shop = Shop(Behaviors())
    for batch in batches:
        shop.observe(batch)
    return shop


def trending(shop, at=START, k=20):
    return Engine(shop, None).trending(shop.shopper(None, []), Rules(k, at=at))


def test_recent_activity_beats_more_that_is_old():
    assert ids(trending(shop_after(crowd("old", 40, START - 90 * DAY), crowd("new", 10, START)))) == [
        "new",
        "old",
    ]


def test_a_log_that_ended_years_ago_keeps_its_last_trends():
    shop = shop_after(crowd("old", 40, START - 90 * DAY), crowd("new", 10, START))
    assert ids(trending(shop, at=START + 3000 * DAY)) == ["new", "old"]


def test_a_rise_shows_at_once_in_a_large_catalogue():
    shop = shop_after(
        [Event(f"u{n}", f"i{n // 2}", "view", START) for n in range(4000)], crowd("riser", 1, START)
    )
    assert "riser" not in ids(trending(shop))
    shop.observe(crowd("riser", 3, START, "cart"))
    assert ids(trending(shop))[0] == "riser"


def test_order_of_arrival_and_a_checkpoint_change_nothing():
    draw = random.Random(0)
    events = [
        Event(
            f"u{n}",
            f"i{draw.randrange(30)}",
            draw.choice(["view", "buy"]),
            START - draw.randrange(2000) * HOUR,
        )
        for n in range(600)
    ]
    in_order = shop_after(*([event] for event in sorted(events, key=lambda event: event.at)))
    restored = Shop(Behaviors())
    packed = shop_after(events).save_trends().packed()
    restored.load_trends(SavedTrends.unpacked(packed, restored.behaviors.names))
    assert trending(in_order).items == trending(restored).items


def test_a_bot_counts_as_one_keen_shopper():
    bot = [Event("bot", "pushed", "view", START - at * SECOND // 10) for at in range(100_000)]
    assert ids(trending(shop_after(bot, crowd("liked", 10, START)))) == ["liked", "pushed"]


def test_a_refund_cancels_a_purchase_and_a_removal_adds_nothing():
    shop = shop_after(crowd("a", 2, START), crowd("b", 1, START), crowd("b", 5, START, "buy"))
    assert ids(trending(shop)) == ["b", "a"]
    shop.observe(
        [event._replace(event="refund") for event in crowd("b", 5, START, "buy")]
        + crowd("b", 9, START, "remove_from_cart")
    )
    assert ids(trending(shop)) == ["a", "b"]


def test_variants_add_up_even_when_grouped_afterwards():
    shop = shop_after(crowd("small", 3, START), crowd("large", 3, START), crowd("mug", 4, START))
    shop.list_items([Item("small", group_id="shirt"), Item("large", group_id="shirt"), Item("mug")])
    assert ids(trending(shop)) == ["large", "mug"]


def test_a_browser_cannot_introduce_an_item():
    assert ids(trending(shop_after([Event("u", "spam", "view", START, trusted=False)]))) == []


def test_a_refund_counts_alike_before_and_after_its_purchase_arrives():
    bought = crowd("a", 5, START - HOUR, "buy")
    refunds = [event._replace(event="refund", at=START) for event in bought[:2]]
    assert trending(shop_after(bought, refunds)).items == trending(shop_after(refunds, bought)).items


def test_a_purchase_counts_after_any_amount_of_looking():
    looking = [Event("keen", f"i{n}", "view", START) for n in range(400)]
    assert ids(trending(shop_after(looking, [Event("keen", "bought", "buy", START)])))[0] == "bought"


def test_made_up_ids_cannot_fill_memory(monkeypatch):
    monkeypatch.setattr("engine.shop.STRANGER_LIMIT", 10)
    shop = shop_after(
        [Event("u", f"spam{n}", "view", START, trusted=False) for n in range(50)], crowd("real", 1, START)
    )
    shopper = shop.shopper("u", [(item_id, "view", START) for item_id in ("real", "more spam")])
    assert len(shop.vocabulary) == 11
    assert shopper.rows() == [("real", "view", START)]


def test_a_group_is_described_alike_in_any_order_of_listing():
    variants = [Item("a", categories=("hats",), group_id="g"), Item("b", categories=("caps",), group_id="g")]
    for order in (variants, variants[::-1]):
        shop = Shop(Behaviors())
        shop.list_items([*order, Item("hat", categories=("hats",)), Item("cap", categories=("caps",))])
        assert ids(Engine(shop, None).similar(shop.shopper(None, []), "b", Rules())) == ["hat", "cap"]


def test_a_few_catalogue_changes_show_as_a_new_scan_would():
    items = [Item(f"i{n}", categories=(f"c{n % 3}",)) for n in range(900)]
    events = [event for n in range(900) for event in crowd(f"i{n}", 1 + n // 100, START)]
    kept_up = shop_after(events)
    kept_up.list_items(items[:-1])
    first, second, *_ = ids(trending(kept_up))
    fresh = shop_after(events)
    fresh.list_items(items[:-1])
    for shop in (kept_up, fresh):
        shop.list_items([items[-1], Item(first, available=False)])
        shop.delete_items([second])
    assert trending(kept_up, k=150).items == trending(fresh, k=150).items
    assert {first, second, "i899"} & set(ids(trending(kept_up, k=150))) == {"i899"}


def test_a_steady_seller_stays_a_candidate_through_a_days_crazes():
    crazes = [event for number in range(200) for event in crowd(f"craze{number}", 12, START)]
    shop = shop_after(crowd("staple", 25, START - 5 * DAY), crazes)
    assert "staple" not in ids(trending(shop, k=200))
    selection = Selection(shop, shop.shopper(None, []), Rules(at=START))
    assert shop.vocabulary.slots["staple"] in Engine(shop, None).ranking.describe(selection).slots


def test_sparse_requests_share_a_scan_of_a_large_catalogue_and_still_see_news(monkeypatch):
    shop, scans, choose = shop_after(crowd("old", 3, START)), [], Popular._choose
    shop.slots(map(str, range(100_000)))
    monkeypatch.setattr(Popular, "_choose", lambda *given, **named: scans.append(choose(*given, **named)))
    for hour in range(1, 43):
        shop.observe(crowd(f"new{hour}", 4, START + hour * HOUR))
        assert ids(trending(shop, at=START + hour * HOUR, k=1)) == [f"new{hour}"]
    assert len(scans) == 2
