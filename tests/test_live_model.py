"""The whole loop with a trained model, on two workers."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import sqlalchemy as sa

from app.live_model import BUSY_REQUESTS, LiveModel
from engine.rules import Rules
from engine.shop import Shop
from store.live.threads import Outage
from store.schema import metadata
from tests.support.operations import publish_copy
from tests.support.processes import wait_until


def traces(installation, *ids):
    """The tables in which any of the ids can be read."""
    with installation.database.read() as connection:
        contents = {
            name: repr(connection.execute(sa.select(table)).all()) for name, table in metadata.tables.items()
        }
    return {name for name, content in contents.items() if any(some_id in content for some_id in ids)}


def test_a_new_users_first_event_changes_their_next_list(trained_server, trained_shop, unique):
    writer, reader = trained_server.clients
    blank = reader.ok("GET", f"/recommend/{unique('user')}")
    assert (blank["model_version"], len(blank["items"])) == (trained_shop.version, 20)
    writer.track(unique("user"), "i200", "cart")
    assert reader.recommend(unique("user")) != [entry["item_id"] for entry in blank["items"]]
    assert "i200" in reader.recommend(unique("user"))


def test_a_shopper_from_guest_to_deletion(trained_server, unique, tmp_path):
    backend, other = trained_server.clients
    installation, account = trained_server.installation, unique("account")
    grant = backend.ok("POST", "/tokens/guest")
    guest = grant["user_id"]

    with trained_server.connect(grant["token"]) as browser:
        browser.track(guest, "i150")
        browser.track(guest, "i150", "cart")
        assert "i150" in browser.recommend(guest)
        purchase = {"user_id": guest, "item_id": "i150", "event": "buy"}
        assert browser.post("/events", json=purchase).status_code == 403
        backend.ok("POST", f"/users/{guest}/merge", {"into": account})
        assert browser.get(f"/recommend/{guest}").status_code == 401

    token = backend.ok("POST", "/tokens", {"user_id": account})["token"]
    with trained_server.connect(token) as browser:
        shelf = browser.ok("GET", f"/recommend/{account}")
        assert {entry["item_id"]: entry["reason"] for entry in shelf["items"]}["i150"] == "in_cart"
        backend.track(
            account, "i150", "buy", value=30, order_id="o1", recommendation_id=shelf["recommendation_id"]
        )
        assert "i150" not in other.recommend(account)

        exported = other.ok("GET", f"/users/{account}/export")
        assert exported["merged_ids"] == [guest]
        assert [(event["event"], event["guest_id"]) for event in exported["events"]] == [
            ("view", guest),
            ("cart", guest),
            ("buy", None),
        ]
        assert traces(installation, guest, account) >= {"events", "fences"}

        assert backend.ok("DELETE", f"/users/{account}") == {"deleted_events": 3}
        assert browser.get(f"/recommend/{account}").status_code == 401

    assert traces(installation, guest, account) == set()
    for client in trained_server.clients:
        assert client.history(account) == []
        assert client.recommend(account) == client.recommend(unique("stranger"))

    old_export = tmp_path / "old.csv"
    rows = [
        f"{event['guest_id'] or account},i150,{event['event']},{event['timestamp']}"
        for event in exported["events"]
    ]
    old_export.write_text("\n".join(["user_id,item_id,event,timestamp", *rows]))
    installation.run("import", "events", old_export)
    assert traces(installation, guest, account) == set()


def test_a_deleted_users_embedding_is_not_used_again(trained_server, unique):
    client = trained_server.client
    client.ok("DELETE", "/users/u3")
    for user in ("u3", unique("twin")):
        client.track(user, "i7")
    assert client.recommend("u3", model="dbmr") == client.recommend(unique("twin"), model="dbmr")


def test_a_running_server_takes_up_an_import_and_a_model_with_no_failed_request(installation, trained_shop):
    with installation.serve(workers=2) as server, ThreadPoolExecutor(1) as threads:
        finished, versions = Event(), []

        def keep_asking():
            with server.connect() as client:
                while not finished.wait(0.01):
                    versions.append(client.ok("GET", "/recommend/u0")["model_version"])

        assert [client.history("u0") for client in server.clients] == [[], []]
        asking = threads.submit(keep_asking)
        try:
            installation.run("import", "events", trained_shop.events)
            wait_until(
                lambda: all(
                    client.history("u0") and len(client.recommend("new")) == 20 for client in server.clients
                )
            )
            trained_shop.publish(installation)
            wait_until(lambda: asking.done() or versions[-1] == trained_shop.version)
        finally:
            finished.set()
        asking.result()
        assert set(versions) == {None, trained_shop.version}
        wait_until(lambda: all(client.ok("GET", "/readyz")["model_version"] for client in server.clients))


def test_the_outgoing_model_helps_only_a_busy_worker_and_only_for_a_while(
    embedded, trained_shop, monkeypatch
):
    monkeypatch.setattr("app.live_model.HANDOVER_SECONDS", 0)
    registry, shop = embedded.settings.registry(embedded.database), Shop(embedded.settings.chain)
    ranked, newcomer = (shop.shopper(user_id, [("i1", "view", 1)]) for user_id in ("ranked", "newcomer"))

    async def swap():
        model = LiveModel(shop, registry, Outage())
        for version in ("old", "new"):
            model.engine.recommend(ranked, Rules())
            publish_copy(registry, trained_shop.bundle, version)
            await model.reload()
        asked = [(ranked, BUSY_REQUESTS + 1), (ranked, 1), (newcomer, BUSY_REQUESTS + 1)]
        during = [model.engine_for(*request).version for request in asked]
        await asyncio.sleep(0.01)
        return during, model.engine_for(*asked[0]).version

    assert asyncio.run(swap()) == (["old", "new", "new"], "new")
