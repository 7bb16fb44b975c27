"""Which list gets the credit for a purchase, and what a refund takes back."""

from hypothesis import given
from hypothesis import strategies as st

from engine.events import DAY
from store.measuring.credit import Action, Credit, Ledger
from store.measuring.impressions import MAX_SERIES_A_DAY, Impressions, series_of

_impressions = Impressions()
HOME, HOME_AGAIN, CART = (_impressions.record(shelf, "v1", False) for shelf in ("home", "home", "cart"))


def did(event, day, item="boot-41", value=None, order=None, cites=None):
    return Action(event, int(day * DAY), item, item.partition("-")[0], value, order, cites)


def credits(*actions):
    names = {series_of(HOME): "home", series_of(CART): "cart"}
    return {names[series]: credit for series, credit in Ledger(actions, "buy").credits().items()}


def revenues(*actions):
    return [purchase.revenue for purchase in Ledger(actions, "buy").purchases]


def test_a_list_is_clicked_and_converted_once_however_many_events_cite_it():
    assert credits(
        did("view", 1, cites=HOME),
        did("cart", 2, cites=HOME),
        did("buy", 3, value=10, cites=HOME),
        did("buy", 3, "hat", value=5, cites=HOME),
        did("view", 4, cites=HOME_AGAIN),
    ) == {"home": Credit(clicked=2, converted=1, purchases=2, revenue=15)}


def test_an_uncited_purchase_goes_to_the_last_list_cited_for_that_product_within_a_week():
    clicks = (
        did("view", 1, cites=HOME),
        did("view", 2, "boot-42", cites=CART),
        did("view", 3, "hat", cites=HOME),
    )
    assert credits(*clicks, did("buy", 9, value=10)) == {"home": Credit(1), "cart": Credit(1, 1, 1, 10)}
    assert credits(*clicks, did("buy", 9.01, value=10)) == {"home": Credit(1), "cart": Credit(1)}
    assert credits(*clicks, did("buy", 0.5, value=10)) == {"home": Credit(1), "cart": Credit(1)}


def test_an_unknown_id_and_a_removal_from_the_cart_earn_nothing():
    altered = HOME[:15] + ("1" if HOME[15] == "0" else "0") + HOME[16:]
    for cited in (altered, HOME[:-1], "made-up", "商品" * 16):
        assert credits(did("buy", 1, value=10, cites=cited)) == {}
    assert credits(did("remove_from_cart", 1, cites=HOME)) == {}


def test_a_refund_takes_back_one_purchase_or_a_part_of_it():
    first, second = did("buy", 1, value=10, order="o1"), did("buy", 2, value=30, order="o2")
    assert revenues(first, second, did("refund", 3)) == [10]
    assert revenues(first, second, did("refund", 3), did("refund", 4), did("refund", 5)) == []
    assert revenues(first, second, did("refund", 3, order="o1"), did("refund", 4, order="o1")) == [30]
    assert revenues(first, second, did("refund", 3, order="o9"), did("refund", 3, "hat")) == [10, 30]
    assert revenues(first, second, did("refund", 0.5)) == [10, 30]
    assert revenues(first, second, did("refund", 3, value=12)) == [10, 18]
    assert revenues(did("buy", 1, value=0.3), did("refund", 2, value=0.1), did("refund", 3, value=0.2)) == []
    assert revenues(did("buy", 1, value=10), did("refund", 1, order="o1")) == []
    assert credits(did("buy", 1, value=10, cites=HOME), did("refund", 2)) == {"home": Credit(clicked=1)}


ACTIONS = st.builds(
    did,
    st.sampled_from(["view", "buy", "refund"]),
    st.integers(1, 3),
    st.sampled_from(["boot-41", "boot-42"]),
    st.sampled_from([None, 4.0, 10.0]),
    st.sampled_from([None, "o1"]),
    st.sampled_from([None, HOME, CART]),
)


@given(
    st.lists(ACTIONS, max_size=8).flatmap(
        lambda actions: st.tuples(st.just(actions), st.permutations(actions))
    )
)
def test_the_order_of_arrival_does_not_matter(orders):
    assert credits(*orders[0]) == credits(*orders[1])


def test_counting_takes_bounded_memory_and_loses_no_list():
    impressions = Impressions()
    ids = {impressions.record(f"shelf{number}", None, number % 2 == 0) for number in range(5000)}
    saving = impressions.unsaved()
    assert (len(ids), len(saving)) == (5000, MAX_SERIES_A_DAY + 1)
    assert (sum(count.lists for count in saving), sum(count.fallbacks for count in saving)) == (5000, 2500)
    impressions.record("shelf0", None, False)
    impressions.mark_saved(saving)
    assert [(count.shelf, count.lists, count.fallbacks) for count in impressions.unsaved()] == [
        ("shelf0", 1, 0)
    ]
