"""Attribution, experiments and daily sums on two workers, through merges, deletions and imports."""

from collections import Counter
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from app.housekeeping import prune_models
from engine.events import DAY, now
from store.measuring.event_counts import BLOCK_BITS, events_by_day
from store.measuring.exposures import Exposure, save_exposures
from store.measuring.tally import tally_steps
from store.retention import expire_events
from store.schema import metadata
from store.schema.analytics import exposures
from store.schema.log import events
from store.values import format_moment
from tests.support.operations import publish_copy
from tests.support.processes import wait_until

TRENDING_AGAINST_AUTO = {"a": {"model": "trending"}, "b": {"model": "auto"}}


def settled(server, path, **query):
    return wait_until(lambda: (report := server.client.ok("GET", path, **query))["up_to_date"] and report)


def figures(server, shelf):
    """Lists, clicked, converted, purchases and revenue."""
    for row in settled(server, "/reports/attribution", by="shelf")["rows"]:
        if row["shelf"] == shelf:
            return tuple(row[name] for name in ("lists", "clicked", "converted", "purchases", "revenue"))
    return None


def show(client, user_id, shelf):
    return client.ok("GET", f"/recommend/{user_id}", shelf=shelf)["recommendation_id"]


def tables_naming(database, user_id):
    with database.read() as connection:
        return [
            table.name
            for table in metadata.tables.values()
            if any(user_id in row for row in connection.execute(table.select()))
        ]


def test_lists_from_both_workers_get_their_clicks_and_revenue(server, unique):
    client, shelf, ada, bo = server.client, unique("home"), unique("ada"), unique("bo")
    served = [show(worker, user, shelf) for worker in server.clients for user in (ada, bo)]
    client.ok("POST", "/items", [{"item_id": f"boot-{size}", "group_id": "boot"} for size in (41, 42)])
    client.track(ada, "boot-41", recommendation_id=served[2])
    client.track(ada, "boot-42", "buy", value=120)
    client.track(ada, "hat", "buy", value=999, recommendation_id="unknown")
    client.track(bo, "hat", "buy", value=30.1, recommendation_id=served[1])
    client.track(bo, "hat", recommendation_id=served[3])
    wait_until(lambda: figures(server, shelf) == (4, 3, 2, 2, 150.1))

    client.track(ada, "boot-42", "refund")
    rows = [row for row in settled(server, "/reports/attribution")["rows"] if row["shelf"] == shelf]
    assert [(row["model_version"], row["fallbacks"], row["revenue"]) for row in rows] == [(None, 4, 30.1)]
    assert (rows[0]["click_through"], rows[0]["conversion"]) == (0.75, 0.25)
    assert rows[0]["day"] == datetime.now(UTC).date().isoformat()


def test_credit_follows_a_merge_and_leaves_with_a_deletion(server, unique):
    client, shelf, guest, account = server.client, unique("home"), unique("guest"), unique("account")
    client.track(guest, "hat", recommendation_id=show(client, guest, shelf))
    client.track(account, "hat", "buy", value=30)
    assert figures(server, shelf) == (1, 1, 0, 0, 0)
    client.ok("POST", f"/users/{guest}/merge", {"into": account})
    assert figures(server, shelf) == (1, 1, 1, 1, 30)
    assert "user_credits" in tables_naming(server.installation.database, account)
    client.ok("DELETE", f"/users/{account}")
    assert [tables_naming(server.installation.database, user_id) for user_id in (guest, account)] == [[], []]
    assert figures(server, shelf) == (1, 0, 0, 0, 0)


def test_sums_stay_right_through_an_import_its_undoing_a_deletion_and_retention(server, unique):
    client, installation, shelf, ada = server.client, server.installation, unique("home"), unique("ada")
    database, chain = installation.database, installation.settings.chain

    def check(purchases):
        list(tally_steps(database, chain))
        with database.read() as connection:
            logged = Counter(
                (at // DAY, event) for at, event in connection.execute(sa.select(events.c.at, events.c.event))
            )
        summed = {
            (day, name): count
            for day, counts in events_by_day(database).items()
            for name, count in counts.items()
        }
        assert summed == logged
        assert figures(server, shelf)[3] == purchases
        return logged.total()

    client.track(ada, "hat", recommendation_id=show(client, ada, shelf))
    before, rows = check(purchases=0), (1 << BLOCK_BITS) + 10
    lines = [f"old{n % 50},i{n},view,{format_moment(now() - n % 9 * DAY)}" for n in range(rows)]
    file = installation.folder / "orders.csv"
    file.write_text(
        "\n".join(["user_id,item_id,event,timestamp", f"{ada},hat,buy,{format_moment(now())}", *lines])
    )
    installation.run("import", "events", file)
    assert check(purchases=1) == before + rows + 1
    deleted = client.ok("DELETE", "/users/old7")["deleted_events"]
    assert check(purchases=1) == before + rows + 1 - deleted
    expired = expire_events(database, chain, now() - 5 * DAY)
    assert deleted and expired
    assert check(purchases=1) == before + rows + 1 - deleted - expired
    installation.run("import", "undo", 1)
    assert check(purchases=0) == before


def test_counting_ends_although_events_keep_coming(server):
    installation = server.installation
    server.client.track("busy", "hat", "buy")
    for steps, _ in enumerate(tally_steps(installation.database, installation.settings.chain)):
        server.client.track("busy", "hat", "buy")
        assert steps < 50


@pytest.fixture
def experiment(server, unique):
    """Starts one, and gives its path."""
    name = unique("test")

    def start(**plan):
        server.client.ok("POST", "/experiments", {"name": name, **plan})
        wait_until(
            lambda: all("experiment" in worker.ok("GET", "/recommend/probe") for worker in server.clients)
        )
        server.client.ok("DELETE", "/users/probe")
        return f"/experiments/{name}"

    yield start
    server.client.delete(f"/experiments/{name}")
    wait_until(
        lambda: all("experiment" not in worker.ok("GET", "/recommend/probe") for worker in server.clients)
    )


def variant(client, user_id):
    return client.ok("GET", f"/recommend/{user_id}")["experiment"]["variant"]


def test_an_experiment_counts_every_purchase_between_a_users_first_list_and_its_end(
    server, experiment, unique
):
    client, path = server.client, experiment(**TRENDING_AGAINST_AUTO)
    users = [unique(number) for number in range(40)]
    client.ok(
        "POST",
        "/events",
        [{"user_id": user, "item_id": "hat", "event": "buy", "value": 500} for user in users],
    )
    variants = {user: variant(client, user) for user in users}
    assert variants == {user: variant(server.clients[1], user) for user in users}
    assert "experiment" not in client.ok("GET", f"/recommend/{unique('outsider')}", model="auto")
    a, b = ([user for user in users if variants[user] == letter] for letter in "AB")
    for user, value in ((a[0], 10), (b[0], 20), (b[0], 30), (b[1], 40), (b[2], 99), (unique("outsider"), 99)):
        client.track(user, "scarf", "buy", value=value)
    client.track(b[2], "scarf", "refund")
    assert client.ok("POST", f"{path}/stop")["stopped_at"]
    client.track(a[1], "scarf", "buy", value=99)
    assert "experiment" not in client.ok("GET", f"/recommend/{a[0]}")

    results = settled(server, path)["results"]
    assert (results["users"], results["buyers"]) == ([len(a), len(b)], [1, 2])
    purchases, revenue = results["purchases_per_user"], results["revenue_per_user"]
    assert (purchases["a"]["mean"], purchases["b"]["mean"]) == pytest.approx((1 / len(a), 3 / len(b)))
    assert revenue["difference"]["mean"] == pytest.approx(90 / len(b) - 10 / len(a))
    assert revenue["verdict"] == "too_early"


def test_a_guest_who_logs_in_counts_once_and_a_deleted_user_not_at_all(server, experiment, unique):
    client, path, database = server.client, experiment(**TRENDING_AGAINST_AUTO), server.installation.database
    guest, account = unique("guest"), unique("account")
    in_b = variant(client, guest) == "B"
    assert sum(settled(server, path)["results"]["users"]) == 1
    client.ok("POST", f"/users/{guest}/merge", {"into": account})
    variant(client, account)
    client.track(account, "hat", "buy")
    results = settled(server, path)["results"]
    assert results["users"] == results["buyers"] == [1 - in_b, in_b]

    still_in_memory = Exposure(account, path.rpartition("/")[2], 0, now())
    client.ok("DELETE", f"/users/{account}")
    save_exposures(database, [still_in_memory])
    assert settled(server, path)["results"]["users"] == [0, 0]
    assert tables_naming(database, account) == []


def test_one_experiment_runs_at_a_time_and_leaves_nothing_once_deleted(server, experiment):
    client = server.client
    missing = client.post("/experiments", json={"name": "x", "a": {}, "b": {"version": "nothing"}})
    assert (missing.status_code, "nothing" in missing.text) == (409, True)
    path = experiment(**TRENDING_AGAINST_AUTO)
    assert client.post("/experiments", json={"name": "another", **TRENDING_AGAINST_AUTO}).status_code == 409
    variant(client, "ada")
    assert sum(settled(server, path)["results"]["users"]) == 1
    client.ok("DELETE", path)
    assert [client.request(*call).status_code for call in (("GET", path), ("POST", f"{path}/stop"))] == [
        404,
        404,
    ]
    with server.installation.database.read() as connection:
        assert connection.execute(exposures.select()).all() == []


def test_a_variant_serves_its_own_model_and_version_which_pruning_spares(embedded, trained_shop):
    registry = trained_shop.install(embedded).settings.registry(embedded.database)
    for version in ("v2", "v3"):
        publish_copy(registry, trained_shop.bundle, version)
    plan = {
        "name": "old",
        "a": {"model": "trending"},
        "b": {"model": "dbmr", "version": trained_shop.version},
    }
    with embedded.serve() as server:
        server.client.ok("POST", "/experiments", plan)
        assert prune_models(registry, keep=0) == []
        served, at = Counter(), now()
        for user in (f"u{number}" for number in range(40)):
            reply = server.client.ok("GET", f"/recommend/{user}", k=5, at=at)
            arm = plan[reply["experiment"]["variant"].lower()]
            assert reply["model_version"] == arm.get("version", "v3")
            expected = server.client.recommend(user, k=5, at=at, model=arm["model"])
            assert [entry["item_id"] for entry in reply["items"]] == expected
            served[arm["model"]] += 1
        assert len(served) == 2
    with embedded.database.read() as connection:  # saved on the way out, at the latest
        assert connection.scalar(sa.select(sa.func.count()).select_from(exposures)) == 40

    for file in registry.fetch(trained_shop.version).glob("*.npy"):
        file.write_bytes(b"damaged")
    with embedded.serve() as server:
        replies = [server.client.ok("GET", f"/recommend/u{number}") for number in range(10)]
        assert {(reply["model_version"], "experiment" in reply) for reply in replies} == {("v3", False)}
        assert "The experiment is paused" in server.log
