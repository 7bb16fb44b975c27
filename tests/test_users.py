"""Live state, guests and deletion, on two workers."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.nextbuy import encoded

PAST = 1_700_000_000


def merge(client, guest, account, **options):
    return client.post(f"/users/{encoded(guest)}/merge", json={"into": account, **options})


def items_of(server, user):
    """The items in a user's history, on which the workers must agree."""
    first, second = ([item for item, _ in client.history(user)] for client in server.clients)
    assert first == second
    return first


def test_a_user_shows_recent_events_and_transition_weights(server, unique):
    user = unique("user")
    steps = [("a", "view"), ("a", "cart"), ("b", "cart"), ("a", "buy")]
    for second, (item, event) in enumerate(steps):
        server.clients[0].track(user, item, event, timestamp=PAST + second)
    shown = server.clients[1].ok("GET", f"/users/{user}", limit=1)
    assert shown["recent_events"] == [{"item_id": "a", "event": "buy", "timestamp": "2023-11-14T22:13:23Z"}]
    assert shown["transition_weights"]["cart"] == {"start": 0.5, "view": 0.5, "favorite": 0}
    assert shown["degraded"] is False


def test_shuffled_arrival_gives_the_same_state(server, unique):
    rng, names = random.Random(0), ["view", "view", "favorite", "cart", "buy", "remove_from_cart", "refund"]
    events = [
        {
            "item_id": f"i{rng.randrange(40)}",
            "event": rng.choice(names),
            "timestamp": PAST + rng.randrange(200),
        }
        for _ in range(700)
    ]
    states = []
    for user in map(unique, "abc"):
        rng.shuffle(events)
        for start in range(0, len(events), 100):
            client = rng.choice(server.clients)
            client.ok("POST", "/events", [event | {"user_id": user} for event in events[start : start + 100]])
            client.history(user)
        states += [
            client.ok("GET", f"/users/{user}", limit=512) | {"user_id": None} for client in server.clients
        ]
    assert len(states[0]["recent_events"]) == 512
    assert all(state == states[0] for state in states)


def test_a_merge_moves_the_past_at_once_and_may_be_repeated(server, unique):
    guest, account = unique("guest/merge"), unique("account")
    server.client.track(account, "old")
    server.client.track(guest, "browsed")
    assert (items_of(server, guest), items_of(server, account)) == (["browsed"], ["old"])
    for client, moved in zip(server.clients, (1, 0), strict=True):
        assert merge(client, guest, account).json() == {"user_id": account, "merged_events": moved}
        assert (items_of(server, guest), items_of(server, account)) == ([], ["old", "browsed"])


def test_late_arrivals_join_the_account_and_retries_count_once(server, unique):
    guest, account = unique("guest"), unique("account")
    server.client.track(guest, "dated", timestamp=PAST)
    server.client.track(guest, "with-id", event_id="e1")
    merge(server.client, guest, account)
    assert server.client.track(guest, "late", timestamp=PAST + 1)["accepted"] == 1
    assert server.client.track(guest, "dated", timestamp=PAST)["duplicates"] == 1
    assert server.client.track(guest, "with-id", event_id="e1")["duplicates"] == 1
    assert (items_of(server, guest), items_of(server, account)) == ([], ["dated", "late", "with-id"])


def test_the_next_person_at_a_shared_browser_stays_apart(server, unique):
    browser, first, second = map(unique, ("browser", "first", "second"))
    server.client.track(browser, "mine")
    merge(server.client, browser, first)
    token = server.client.ok("POST", "/tokens", {"user_id": browser})["token"]
    with server.connect(token) as stranger:
        assert stranger.history(browser) == []
        assert stranger.track(browser, "backdated", timestamp=PAST)["accepted"] == 0
        stranger.track(browser, "theirs")
    merge(server.client, browser, second)
    server.client.track(browser, "mine-late", timestamp=PAST)
    assert (items_of(server, first), items_of(server, second)) == (["mine-late", "mine"], ["theirs"])


def test_two_accounts_never_merge_by_accident(server, unique):
    guest, account, buyer, other = map(unique, ("guest", "account", "buyer", "other"))
    server.client.track(guest, "i1")
    server.client.track(buyer, "i2", "buy")
    merge(server.client, guest, account)
    for source, target in [
        (account, other),
        (account, guest),
        (other, guest),
        (other, other),
        (other, unique("guest-new")),
        (buyer, other),
    ]:
        assert merge(server.client, source, target).status_code == 409
    assert merge(server.client, account, other, guest_checkout=True).status_code == 409
    assert items_of(server, other) == []
    assert merge(server.client, buyer, other, guest_checkout=True).json()["merged_events"] == 1


def test_no_event_is_stranded_by_a_merge_that_races_it(server, unique):
    with ThreadPoolExecutor(2) as threads:
        for number in range(30):
            guest, account = unique(f"guest{number}"), unique(f"account{number}")
            posted = threads.submit(server.clients[0].track, guest, "i1", timestamp=PAST)
            merged = threads.submit(merge, server.clients[1], guest, account)
            assert (posted.result()["accepted"], merged.result().status_code) == (1, 200)
            assert (items_of(server, guest), items_of(server, account)) == ([], ["i1"])


def test_a_deleted_past_stays_out_but_the_id_can_start_again(server, unique):
    user = unique("user")
    server.client.track(user, "old", timestamp=PAST)
    assert items_of(server, user) == ["old"]
    assert server.client.ok("DELETE", f"/users/{user}") == {"deleted_events": 1}
    assert server.client.ok("DELETE", f"/users/{user}") == {"deleted_events": 0}
    assert server.client.track(user, "old", timestamp=PAST) == {"accepted": 0, "duplicates": 1}
    server.client.track(user, "new", timestamp=time.time())
    assert items_of(server, user) == ["new"]


def test_deleting_one_account_spares_another_that_shared_its_browser(server, unique):
    browser, first, second = map(unique, ("browser", "first", "second"))
    for account in (first, second):
        server.client.track(browser, account)
        merge(server.client, browser, account)
    server.client.ok("DELETE", f"/users/{first}")
    assert server.client.track(browser, "late", timestamp=PAST)["accepted"] == 0
    assert (items_of(server, first), items_of(server, second)) == ([], [second])


def test_deleting_a_guest_takes_its_events_out_of_the_account(server, unique):
    guest, account = unique("guest"), unique("account")
    server.client.track(guest, "browsed")
    merge(server.client, guest, account)
    server.client.track(account, "own")
    assert items_of(server, account) == ["browsed", "own"]
    server.client.ok("DELETE", f"/users/{guest}")
    assert items_of(server, account) == ["own"]
    assert server.client.ok("GET", f"/users/{account}/export")["merged_ids"] == []
