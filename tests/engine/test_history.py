import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.events import Behaviors, Event
from engine.history import ITEM_LIMIT, VERBATIM_EVENTS
from engine.recommender import Engine
from engine.rules import Rules
from engine.shop import Shop
from tests.support.logs import START, ids

NAMES = ["view", "favorite", "cart", "buy", "remove_from_cart", "refund"]
ROWS = st.tuples(st.sampled_from("abcdef"), st.sampled_from(NAMES), st.integers(0, 4))


def engine_with(item_ids):
    shop = Shop(Behaviors())
    shop.observe([Event(f"someone-{item_id}", item_id, "view", START) for item_id in item_ids])
    return Engine(shop, None)


def arriving(rows, seed, batch):
    """The rows of a shopper on a worker of its own, read after each batch."""
    rows = random.Random(seed).sample(rows, len(rows))
    shopper = Shop(Behaviors()).shopper("u", [])
    for start in range(0, len(rows), batch):
        shopper.add(rows[start : start + batch])
        shopper.summary()
    return shopper.rows()


@given(st.lists(ROWS, max_size=30))
def test_arrival_order_does_not_matter(rows):
    assert arriving(rows, 1, batch=1) == arriving(rows, 2, batch=7)


def test_arrival_order_does_not_matter_beyond_the_bounds():
    draw = random.Random(0)
    rows = [
        (f"i{draw.randrange(15_000)}", draw.choice(NAMES[:1] * 9 + NAMES), at // 3) for at in range(40_000)
    ]
    kept = arriving(rows, 1, batch=3000)
    assert kept == arriving(rows, 2, batch=40_000)
    assert len({item for item, event, _ in kept if event == "view"}) == ITEM_LIMIT


def test_repeats_are_bounded():
    shopper = Shop(Behaviors()).shopper("bot", [("a", "view", at) for at in range(100_000)])
    assert len(shopper.rows()) == VERBATIM_EVENTS


def test_exclusions_are_exact_up_to_the_limit():
    items = [f"i{number}" for number in range(ITEM_LIMIT + 3)]
    engine = engine_with(items)
    rows = [(item, event, START + at) for at, item in enumerate(items[3:]) for event in ("view", "buy")]
    for exclude in ("bought", "seen"):
        assert sorted(ids(engine.recommend(engine.shop.shopper("u", rows), Rules(20, exclude)))) == items[:3]


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        ("view cart", "in_cart"),
        ("view cart remove_from_cart", "viewed"),
        ("view cart remove_from_cart cart", "in_cart"),
        ("view cart buy", "bought_before"),
        ("view cart buy cart", "in_cart"),
        ("view cart buy refund", "viewed"),
        ("buy buy refund", "bought_before"),
        ("refund buy", "bought_before"),
        ("favorite", "touched"),
        ("cart remove_from_cart", "trending"),
    ],
)
def test_cancellations(events, reason):
    engine = engine_with("a")
    shopper = engine.shop.shopper("u", [("a", event, START + at) for at, event in enumerate(events.split())])
    assert engine.recommend(shopper, Rules(1, "none")).items[0]["reason"] == reason
    assert engine.recommend(shopper, Rules(1, "seen")).items == []
