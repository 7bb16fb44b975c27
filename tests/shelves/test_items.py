"""The catalogue's routes, on two workers."""

import pytest

from engine.items import Item
from store import catalogue
from store.journal import head_position
from tests.support.processes import wait_until

SHOE = {
    "title": "Trail shoe",
    "description": "Grippy.\nLight.",
    "brand": "Acme",
    "categories": ["Sport", "Shoes"],
    "price": 89.9,
    "available": True,
    "url": "https://shop.example/shoe",
    "image_url": None,
    "group_id": None,
    "attributes": {"colour": "red", "size": "42"},
}


def on_every_worker(server, expected, **rules):
    """The worker that took a change has it at once, and the other one soon."""

    def shown(client):
        return {entry["item_id"] for entry in client.ok("GET", "/trending", k=200, **rules)["items"]}

    assert shown(server.client) == expected
    wait_until(lambda: shown(server.clients[1]) == expected)


def test_a_put_replaces_an_item_and_a_patch_changes_only_what_it_names(server, unique):
    client, item_id = server.client, unique("shoe")
    path, stored = f"/items/{item_id}", {"item_id": item_id, **SHOE}
    assert client.ok("PUT", path, SHOE) == server.clients[1].ok("GET", path) == stored

    patch = {"price": 0, "brand": None, "attributes": {"colour": None, "eco": True, "grams": 250}}
    patched = stored | {
        "price": 0,
        "brand": None,
        "attributes": {"size": "42", "eco": "true", "grams": "250"},
    }
    assert client.ok("PATCH", path, patch) == client.ok("GET", path) == patched
    assert client.ok("PUT", path, patched) == patched

    client.ok("POST", "/items", {"item_id": item_id, "title": "Bare"})
    assert client.ok("GET", path).items() >= {"title": "Bare", "price": None, "attributes": {}}.items()


def test_stock_price_and_category_changes_reach_every_worker(server, unique):
    client, brand, a, b = server.client, unique("brand"), unique("a"), unique("b")
    client.ok("POST", "/items", [{"item_id": item_id, "brand": brand, "price": 10} for item_id in (a, b)])
    on_every_worker(server, {a, b}, brand=brand)
    client.ok("PATCH", f"/items/{a}", {"price": 99, "categories": ["Sale"]})
    on_every_worker(server, {b}, brand=brand, max_price=50)
    on_every_worker(server, {a}, brand=brand, category="Sale")
    client.ok("PATCH", "/items", [{"item_id": a, "available": False}, {"item_id": b, "price": 60}])
    on_every_worker(server, {b}, brand=brand, min_price=60)


def test_no_event_brings_a_deleted_item_back_but_listing_it_does(server, unique):
    client, item_id = server.client, unique("gone")
    client.ok("PUT", f"/items/{item_id}", {"brand": item_id})
    client.ok("DELETE", f"/items/{item_id}")
    client.track(item_id, item_id, "cart")
    for worker in server.clients:
        wait_until(lambda worker=worker: item_id not in worker.recommend(item_id, pin=item_id))
    assert client.get(f"/items/{item_id}").status_code == 404
    assert client.patch(f"/items/{item_id}", json={"available": True}).status_code == 404
    client.ok("PUT", f"/items/{item_id}", {"brand": item_id})
    on_every_worker(server, {item_id}, brand=item_id)


def test_a_batch_with_one_fault_changes_nothing(server, unique):
    client, item_id = server.client, unique("item")
    client.ok("PUT", f"/items/{item_id}", {"price": 1})
    unknown = client.patch("/items", json=[{"item_id": item_id, "price": 2}, {"item_id": "nothing"}])
    invalid = client.post("/items", json=[{"item_id": item_id, "price": 2}, {"item_id": "x", "price": -1}])
    assert (unknown.status_code, invalid.json()["detail"][0]["loc"]) == (404, ["body", 1, "price"])
    assert client.ok("GET", f"/items/{item_id}")["price"] == 1


def test_pages_hold_every_item_once(server):
    ids = [f"~{number:04}" for number in range(1000)]
    assert server.client.ok("POST", "/items", [{"item_id": item_id} for item_id in ids + ids][500:1500]) == {
        "saved": 1000
    }
    listed, cursor = [], "~"
    while cursor:
        page = server.client.ok("GET", "/items", limit=250, cursor=cursor)
        assert len(page["items"]) == 250
        listed += [item["item_id"] for item in page["items"]]
        cursor = page["next_cursor"]
    assert listed == ids
    assert server.client.post("/items", json=[{"item_id": "x"}] * 1001).status_code == 413


LIMITS = {
    "title": (1000, lambda size: "é" * size),
    "description": (20_000, lambda size: "é" * size),
    "brand": (255, lambda size: "é" * size),
    "url": (2048, lambda size: "é" * size),
    "image_url": (2048, lambda size: "é" * size),
    "categories": (50, lambda size: [str(number) for number in range(size)]),
    "categories, one's name": (255, lambda size: ["é" * size]),
    "attributes": (100, lambda size: {str(number): "x" for number in range(size)}),
    "attributes, one's name": (255, lambda size: {"é" * size: "x"}),
    "attributes, one's value": (2000, lambda size: {"x": "é" * size}),
}


@pytest.mark.parametrize("what", LIMITS)
def test_a_field_is_taken_at_its_limit_and_refused_past_it(server, what):
    (limit, sized), field = LIMITS[what], what.partition(",")[0]
    assert server.client.ok("PUT", "/items/big", {field: sized(limit)})[field] == sized(limit)
    refusal = server.client.put("/items/big", json={field: sized(limit + 1)})
    assert (refusal.status_code, refusal.json()["detail"][0]["loc"][:2]) == (422, ["body", field])


@pytest.mark.parametrize(
    "patch",
    [
        {"title": "a\0b"},
        {"categories": ["a\0b"]},
        {"attributes": {"a": "\0"}},
        {"attributes": {"one": "too many"}},
        {"available": None},
        {"item_id": "another"},
        {"colour": "red"},
    ],
)
def test_a_patch_that_cannot_be_stored_is_refused(server, patch):
    full = server.client.ok("PUT", "/items/full", {"attributes": {str(number): "x" for number in range(100)}})
    assert server.client.patch("/items/full", json=patch).status_code == 422
    assert server.client.ok("GET", "/items/full") == full


def test_changes_are_read_in_slices_from_any_revision(database, monkeypatch):
    monkeypatch.setattr(catalogue, "SLICE_ROWS", 2)

    def changed(*revisions):
        slices = list(catalogue.changed_items(database, *revisions))
        return [item.item_id for part in slices for item in part[0]], [
            gone for part in slices for gone in part[1]
        ]

    catalogue.upsert_items(database, map(Item, "edcba"))
    with database.read() as connection:
        listed = head_position(connection)
    catalogue.delete_item(database, "b")
    catalogue.patch_items(database, [{"item_id": "a", "price": 2.0}])
    assert changed() == (list("cdea"), ["b"])
    assert changed(listed) == (["a"], ["b"])
    assert changed(listed, listed + 1) == ([], ["b"])
    assert [item.item_id for item in catalogue.all_items(database)] == list("acde")
