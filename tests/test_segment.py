"""The Segment webhook."""

import time

import pytest

PATH = "/webhooks/segment"


def track(event, properties, **sender):
    return {"type": "track", "event": event, "properties": properties, "context": {"ip": "0.0.0.0"}} | sender


def stored(server, user):
    return server.client.ok("GET", f"/users/{user}/export")["events"]


def test_each_product_message_becomes_its_behavior_once(server, unique):
    theirs = ["Product Viewed", "Product Added to Wishlist", "Product Added", "Product Removed"]
    messages = [
        track(event, {"product_id": 7, "sku": "S-7"}, userId=unique("user"), messageId=f"m{number}")
        for number, event in enumerate(theirs)
    ]
    for message in messages:
        assert server.clients[0].ok("POST", PATH, message) == {"accepted": 1, "duplicates": 0, "ignored": 0}
    assert server.clients[1].ok("POST", PATH, messages) == {"accepted": 0, "duplicates": 4, "ignored": 0}
    ours = ["view", "favorite", "cart", "remove_from_cart"]
    assert server.clients[1].history(unique("user")) == [("7", name) for name in ours]


def test_every_line_of_an_order_is_kept(server, unique):
    products = [
        {"product_id": "shirt", "sku": "shirt-s", "price": 19.99, "quantity": 3},
        {"product_id": "shirt", "sku": "shirt-m", "price": "21.50"},
        {"product_id": "", "sku": "cheese", "price": 12, "quantity": 0.25},
    ]
    order = track(
        "Order Completed", {"order_id": 501, "products": products}, userId=unique("user"), messageId="m"
    )
    assert server.client.ok("POST", PATH, order)["accepted"] == 3
    assert server.client.ok("POST", PATH, order)["duplicates"] == 3
    fields = ("item_id", "event", "quantity", "value", "order_id")
    assert [tuple(map(event.get, fields)) for event in stored(server, unique("user"))] == [
        ("shirt", "buy", 3, 59.97, "501"),
        ("shirt", "buy", 1, 21.5, "501"),
        ("cheese", "buy", None, 3.0, "501"),
    ]


def test_the_address_may_choose_skus_and_behaviors(server, unique):
    message = track("Product Added", {"product_id": "7", "sku": "S-7"}, userId=unique("user"), messageId="m")
    server.client.ok("POST", PATH, message, item_id="sku", cart="favorite")
    assert server.client.history(unique("user")) == [("S-7", "favorite")]
    assert server.client.post(PATH, json=message, params={"cart": "basket"}).status_code == 422


def test_identify_merges_as_of_its_own_moment(server, unique):
    guest, account, start = unique("guest"), unique("account"), int(time.time()) - 100

    def view(item, seconds):
        return track(
            "Product Viewed",
            {"product_id": item},
            anonymousId=guest,
            userId=None,
            messageId=item,
            timestamp=start + seconds,
        )

    login = {
        "type": "identify",
        "anonymousId": guest,
        "userId": account,
        "messageId": "i",
        "timestamp": start + 10,
    }
    server.client.ok("POST", PATH, [view("before", 1), login])
    server.client.ok("POST", PATH, [view("late", 2), view("next-person", 20)])
    assert server.client.ok("POST", PATH, [login, view("before", 1)])["accepted"] == 0
    for client in server.clients:
        assert client.history(account) == [("before", "view"), ("late", "view")]
        assert client.history(guest) == [("next-person", "view")]


@pytest.mark.parametrize(("bought_as", "merged"), [("anonymousId", True), ("userId", False)])
def test_identify_merges_a_guest_checkout_but_not_an_account(server, unique, bought_as, merged):
    buyer, account = unique("buyer"), unique("account")
    order = track("Order Completed", {"products": [{"product_id": "i"}]}, messageId="m", **{bought_as: buyer})
    server.client.ok("POST", PATH, order)
    login = {"type": "identify", "anonymousId": buyer, "userId": account, "messageId": "i"}
    assert server.client.ok("POST", PATH, login)["ignored"] == (0 if merged else 1)
    assert server.client.history(account if merged else buyer) == [("i", "buy")]


def test_other_messages_are_counted_and_passed_over(server):
    others = [
        {"type": "page", "properties": []},
        track("Cart Viewed", None),
        track(["not", "text"], {}),
        {"type": "identify", "userId": "u", "messageId": "m"},
        {"type": "identify", "userId": "u", "anonymousId": "u", "messageId": "m"},
    ]
    assert server.client.ok("POST", PATH, others) == {"accepted": 0, "duplicates": 0, "ignored": 5}


@pytest.mark.parametrize(
    "message",
    [
        track("Product Viewed", {"name": "No id"}, userId="u", messageId="m"),
        track("Product Viewed", {"product_id": "i"}, messageId="m"),
        track("Product Viewed", {"product_id": "i"}, userId="u"),
        track("Product Viewed", {"product_id": "i"}, userId="u", messageId="m" * 250),
        track(
            "Product Viewed", {"product_id": "i"}, userId="u", messageId="m", timestamp="2099-01-01T00:00:00Z"
        ),
        7,
    ],
)
def test_a_message_that_cannot_be_read_is_refused(server, message):
    reply = server.client.post(PATH, json=[message])
    assert reply.status_code == 422
    assert reply.json()["detail"][0]["loc"][:2] == ["body", 0]
