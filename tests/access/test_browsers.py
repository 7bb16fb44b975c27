"""Browser tokens over HTTP, and the script in Chromium on a shop's own origin."""

import time

import pytest

from app.http import tokens
from app.http.tokens import GUEST_RENEWAL_SECONDS, Claims, RateLimit, Tokens
from store.keys import signing_secret
from tests.support.browser import storefront
from tests.support.nextbuy import Installation
from tests.support.processes import wait_until

PER_MINUTE = 40


@pytest.fixture(scope="module")
def site():
    with storefront() as running:
        yield running


@pytest.fixture(scope="module")
def shop(tmp_path_factory, site):
    settings = {
        "cors_origins": f"https://other.example, {site.origin}/",
        "token_requests_per_minute": PER_MINUTE,
    }
    with Installation(tmp_path_factory.mktemp("browsers"), **settings).serve(workers=2) as server:
        for item_id in ("a/b c", "i1", "i2"):
            server.client.track("someone", item_id)
        site.pages["/"] = f'<script src="{server.url}/nextbuy.js"></script>'
        yield server


@pytest.fixture
def page(browser, shop, site):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(site.origin)
        yield page


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def statuses(shop, token, method="GET", path="/trending", **options):
    """What the workers answer."""
    return {
        client.request(method, path, headers=bearer(token), **options).status_code for client in shop.clients
    }


def guest_token(shop, user_id, expired_for):
    signer = Tokens(signing_secret(shop.installation.database))
    return signer.sign(Claims(user_id, time.time() - expired_for, 0, None))


def test_only_a_listed_origin_gets_cors_and_a_guest_without_a_key(shop, site):
    with shop.connect(None) as anyone:
        listed = [anyone.post("/tokens/guest", headers={"Origin": site.origin}) for _ in range(2)]
        other = anyone.post("/tokens/guest", headers={"Origin": "https://elsewhere.example"})
    assert [reply.headers["access-control-allow-origin"] for reply in listed] == [site.origin] * 2
    assert len({reply.json()["user_id"] for reply in listed}) == 2
    assert other.status_code == 401
    assert "access-control-allow-origin" not in other.headers


def test_a_token_posts_no_purchase_and_makes_no_item_eligible(shop, unique):
    user = unique("user")
    token = shop.client.ok("POST", "/tokens", {"user_id": user})["token"]

    def post(event, item_id="i1", count=1):
        body = [{"user_id": user, "item_id": item_id, "event": event}] * count
        return statuses(shop, token, "POST", "/events", json=body)

    assert post("buy") == post("refund") == {403}
    assert post("view", count=101) == {413}
    assert post("cart", "made-up") == {200}
    for client in shop.clients:
        assert client.history(user) == [("made-up", "cart")] * 2
        assert sorted(client.recommend(user)) == ["a/b c", "i1", "i2"]


def test_a_token_expires_and_cannot_be_altered(shop):
    brief = shop.client.ok("POST", "/tokens", {"user_id": "ada", "expires_in": 1})["token"]
    wait_until(lambda: statuses(shop, brief) == {401})
    assert statuses(shop, brief, "POST", "/tokens/renew") == {403}
    assert shop.client.post("/tokens", json={"user_id": "ada", "expires_in": 86_401}).status_code == 422

    mine, theirs = (guest_token(shop, user_id, -60) for user_id in ("me", "them"))
    assert statuses(shop, mine) == {200}
    assert statuses(shop, f"{theirs.rpartition('.')[0]}.{mine.rpartition('.')[2]}") == {401}
    assert statuses(shop, Tokens("another shop's secret").sign(Claims("me", time.time() + 60, 0, None))) == {
        401
    }


def test_a_returning_guest_renews_an_expired_token(shop, unique):
    guest = unique("guest")
    expired = guest_token(shop, guest, expired_for=GUEST_RENEWAL_SECONDS - 600)
    assert statuses(shop, expired) == {401}
    renewed = shop.client.post("/tokens/renew", headers=bearer(expired)).json()
    assert renewed["user_id"] == guest
    assert statuses(shop, renewed["token"], path=f"/recommend/{guest}") == {200}
    assert statuses(shop, guest_token(shop, guest, GUEST_RENEWAL_SECONDS + 1), "POST", "/tokens/renew") == {
        401
    }


def test_a_merge_ends_the_guests_token_at_once_and_not_the_accounts(shop, unique):
    guest, account = shop.client.ok("POST", "/tokens/guest"), unique("account")
    accounts = shop.client.ok("POST", "/tokens", {"user_id": account})["token"]
    assert statuses(shop, guest["token"]) == {200}
    shop.client.ok("POST", f"/users/{guest['user_id']}/merge", {"into": account})
    assert statuses(shop, guest["token"]) == statuses(shop, guest["token"], "POST", "/tokens/renew") == {401}
    assert statuses(shop, accounts) == {200}


def test_a_deletion_ends_tokens_and_the_id_can_have_new_ones(shop, unique):
    user = unique("user")
    before = shop.client.ok("POST", "/tokens", {"user_id": user})["token"]
    assert statuses(shop, before) == {200}
    shop.client.ok("DELETE", f"/users/{user}")
    after = shop.clients[1].ok("POST", "/tokens", {"user_id": user})["token"]
    assert (statuses(shop, before), statuses(shop, after)) == ({401}, {200})


def test_a_busy_token_is_told_to_wait_and_others_are_not(shop):
    busy, calm = (shop.client.ok("POST", "/tokens/guest")["token"] for _ in range(2))
    replies = (shop.client.get("/trending", headers=bearer(busy)) for _ in range(2 * PER_MINUTE + 1))
    refusal = next(reply for reply in replies if reply.status_code != 200)
    assert refusal.status_code == 429
    assert 1 <= int(refusal.headers["retry-after"]) <= 61
    assert statuses(shop, calm) == {200}


def test_the_rate_limit_starts_again_each_minute(monkeypatch):
    limit, waits = RateLimit(2), []
    for moment in (100, 101, 130.5, 160):
        monkeypatch.setattr(tokens.time, "monotonic", lambda moment=moment: moment)
        waits.append(limit.wait("ada"))
    assert waits == [0, 0, 30, 0]


def shelf(page, kind, **options):
    reply = page.evaluate("([kind, options]) => nextbuy.shelf(kind, options)", [kind, options])
    return [entry["item_id"] for entry in reply["items"]]


def test_the_script_tracks_one_guest_and_fetches_every_shelf(page, shop):
    page.evaluate("Promise.all([nextbuy.track('view', 'i1'), nextbuy.track('cart', 'i1', {quantity: 2})])")
    page.reload()
    page.evaluate("nextbuy.track('view', 'a/b c')")
    assert len(shop.client.history(page.evaluate("nextbuy.guestId()"))) == 3
    assert shelf(page, "recently-viewed") == ["a/b c", "i1"]
    assert shelf(page, "recommend", exclude="seen") == ["i2"]
    assert shelf(page, "trending", exclude_id=["i1", "i2"], cursor=None) == ["a/b c"]
    assert shelf(page, "similar", item_id="a/b c", exclude="carted") == ["i2"]
    assert shelf(page, "bought-together", item_ids=["i1", "i2"]) == ["a/b c"]
    assert shelf(page, "rerank", item_ids=["unknown", "i2", "i1"]) == ["i1", "i2", "unknown"]
    assert shelf(page, "buy-again") == []
    assert page.evaluate("nextbuy.track('buy', 'i1').catch((error) => error.status)") == 403


def test_the_script_renews_a_returning_guest(page, shop):
    page.evaluate("nextbuy.track('view', 'i2')")
    expired = guest_token(shop, page.evaluate("nextbuy.guestId()"), expired_for=86_400)
    page.evaluate(
        """(token) => {
          const name = Object.keys(localStorage).find((name) => name.includes("guest"));
          localStorage[name] = JSON.stringify({ ...JSON.parse(localStorage[name]), token, until: 0 });
        }""",
        expired,
    )
    page.reload()
    assert shelf(page, "recently-viewed") == ["i2"]


@pytest.mark.parametrize("logs_out", [True, False])
def test_the_next_person_at_a_browser_neither_sees_nor_adds_to_the_account(
    page, shop, site, unique, logs_out
):
    account = unique("account")
    page.evaluate("nextbuy.track('view', 'i1')")
    shop.client.ok("POST", f"/users/{page.evaluate('nextbuy.guestId()')}/merge", {"into": account})
    grant = shop.client.ok("POST", "/tokens", {"user_id": account})
    page.evaluate("(grant) => nextbuy.login(async () => grant)", grant)
    page.evaluate("nextbuy.track('view', 'i2')")
    assert shelf(page, "recently-viewed") == ["i2", "i1"]

    if logs_out:
        other_tab = page.context.new_page()
        other_tab.goto(site.origin)
        other_tab.evaluate("nextbuy.reset()")
        page.wait_for_function("nextbuy.guestId() === null")
    else:
        page.reload()  # the shop's own session has run out
    page.evaluate("nextbuy.track('view', 'a/b c')")
    assert shelf(page, "recently-viewed") == ["a/b c"]
    assert shop.client.history(account) == [("i1", "view"), ("i2", "view")]
