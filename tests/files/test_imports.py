"""Imports and exports against real databases."""

import csv
import gzip
import json
import subprocess
import sys
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from app.campaigns import current_engine
from engine.errors import NextbuyError
from engine.events import DAY, SECOND, now
from engine.items import Item
from engine.rules import Rules
from engine.shop import Shop
from engine.trends import TOTALS
from store import catalogue, users
from store.files import event_load, item_load, item_rows, item_undo
from store.files.event_rows import stage_events
from store.files.export import event_records, write_records
from store.files.importer import importing
from store.files.item_rows import stage_items
from store.files.ledger import list_imports
from store.files.options import EventOptions, FileOptions
from store.files.workspace import open_workspace
from store.schema.catalogue import items
from store.schema.imports import replaced_items
from store.schema.log import events
from store.trends import read_checkpoint, rebuild_checkpoint
from tests.files.staging import write
from tests.support.processes import wait_until

HEADER = "user_id,item_id,event,timestamp,event_id\n"
NOON = 1_709_553_600
TEN_USERS = HEADER + "".join(f"u{n},i{n},view,{NOON},\n" for n in range(10))

# Dies as `kill -9` would have it, once two chunks are committed.
KILLED_IMPORT = """
import os
from app.cli import main
from store.files import event_load, item_load
from rich.progress import Progress
event_load.SQLITE_CHUNK_ROWS = event_load.POSTGRES_CHUNK_ROWS = item_load.CHUNK_ITEMS = 2
chunks = iter([None])
Progress.advance = lambda *_: next(chunks, "last") and os.kill(os.getpid(), 9)
main()
"""


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(event_load, "SQLITE_CHUNK_ROWS", 3)
    monkeypatch.setattr(event_load, "POSTGRES_CHUNK_ROWS", 3)
    monkeypatch.setattr(item_load, "CHUNK_ITEMS", 2)
    monkeypatch.setattr(item_undo, "CHUNK_ITEMS", 2)
    monkeypatch.setattr(item_rows, "SORTED_BYTES", 500)


@contextmanager
def session(installation):
    settings = installation.settings
    with (
        importing(installation.database, settings.chain, installation.folder / "scratch") as importer,
        open_workspace() as workspace,
    ):
        yield importer, workspace


def import_events(installation, *texts, suffix="csv", progress=lambda _rows: None):
    paths = [write(installation.folder, text, f"log{n}.{suffix}") for n, text in enumerate(texts)]
    with session(installation) as (importer, workspace):
        staged = stage_events(workspace, paths, importer.behaviors, FileOptions(), EventOptions())
        return importer.add_events(workspace, staged, progress)[1]


def import_items(installation, *texts, rejects=None, **options):
    paths = [write(installation.folder, text, f"feed{n}.csv") for n, text in enumerate(texts)]
    with session(installation) as (importer, workspace):
        staged = stage_items(workspace, paths, FileOptions(rejects=rejects))
        return importer.add_items(workspace, staged, lambda _rows: None, **options)[1]


def undo(installation, import_id):
    with session(installation) as (importer, _workspace):
        return importer.undo(import_id)[1]


def stored(installation, *columns):
    with installation.database.read() as connection:
        return sorted(map(tuple, connection.execute(sa.select(*columns))), key=repr)


def checkpointed(installation):
    shop = Shop(installation.settings.chain)
    shop.load_trends(read_checkpoint(installation.database).unpacked(shop.behaviors))
    return shop


def trend_counts(installation):
    return checkpointed(installation).trends.overall[TOTALS:].tolist()


def trends_by_item(installation):
    shop = checkpointed(installation)
    scales, _ = shop.trends.measures(shop.trends.newest)
    return shop.trends.by_item[shop.slots(sorted(shop.vocabulary.ids))] * scales


def listed(installation, field):
    return {item.item_id: getattr(item, field) for item in catalogue.all_items(installation.database)}


def test_the_same_file_or_an_overlapping_one_adds_nothing(installation):
    twice, order = f"u,a,view,{NOON},\n" * 2, f"u,a,buy,{NOON},o1\nu,b,buy,{NOON},o1\n"
    assert import_events(installation, HEADER + twice + order + "u,c,view,,\n").added == 5
    assert import_events(installation, HEADER + twice + order + "u,c,view,,\n").added == 0

    retimed_order = f"u,a,buy,{NOON + 5},o1\n"
    counts = import_events(installation, HEADER + twice + retimed_order, HEADER + twice + twice)
    assert (counts.added, counts.duplicates) == (2, 5)
    assert trend_counts(installation)[-1] == 2


def test_a_bad_row_in_any_file_imports_nothing(installation):
    with pytest.raises(NextbuyError, match=r"log1\.csv, line 3"):
        import_events(installation, TEN_USERS, HEADER + "u,a,view,,\nu,,view,,")
    assert stored(installation, events.c.id) == []


def test_a_file_with_only_a_header_adds_nothing(installation):
    assert import_events(installation, HEADER).added == 0
    assert import_items(installation, "item_id,title\n").new == 0


def test_merges_and_deletions_hold_for_imported_events(installation):
    users.merge(installation.database, "guest", "ann")
    users.delete(installation.database, "gone")
    later = now() + DAY // 2
    rows = [
        f"guest,old,view,{NOON},",
        f"guest,new,view,{later},",
        f"gone,old,view,{NOON},",
        "gone,undated,view,,",
    ]
    counts = import_events(installation, HEADER + "\n".join(rows))
    assert (counts.added, counts.erased) == (2, 2)
    assert stored(installation, events.c.user_id, events.c.guest_id, events.c.item_id) == [
        ("ann", "guest", "old"),
        ("guest", None, "new"),
    ]


def test_an_export_does_not_bring_back_a_deleted_guest(installation):
    database, log = installation.database, installation.folder / "events.jsonl"
    import_events(installation, f"{HEADER}ann,own,view,{NOON},\ngone,a,view,{NOON},\ngone,undated,view,,")
    import_events(installation, f"{HEADER}shared,cats,view,{NOON},\nshared,bobs,view,{NOON + 60},")
    users.merge(database, "gone", "ann")
    users.merge(database, "shared", "cat", until=NOON * SECOND)
    users.merge(database, "shared", "bob")
    write_records(log, event_records(database), lambda _rows: None)
    users.delete(database, "gone")
    users.delete(database, "cat")
    with database.write() as connection:
        connection.execute(events.delete())

    counts = import_events(installation, log.read_text(), suffix="jsonl")
    assert (counts.added, counts.erased) == (2, 3)
    assert stored(installation, events.c.user_id, events.c.item_id) == [("ann", "own"), ("bob", "bobs")]


def test_a_user_deleted_while_their_chunk_is_on_its_way_stays_deleted(installation, monkeypatch):
    insert, doomed = event_load.EventLoader._insert, ["u1"]

    def delete_then_insert(loader, query):
        if doomed:
            users.delete(installation.database, doomed.pop())
        return insert(loader, query)

    monkeypatch.setattr(event_load.EventLoader, "_insert", delete_then_insert)
    assert import_events(installation, TEN_USERS).added == 9
    assert ("u1",) not in stored(installation, events.c.user_id)


def test_undo_removes_one_imports_events_and_trends(installation):
    import_events(installation, TEN_USERS)
    import_events(installation, f"{HEADER}u0,i0,view,{NOON},\nu0,i0,buy,{NOON},")
    assert undo(installation, 2) == 1
    assert trend_counts(installation) == [10, 0, 0, 0]
    assert undo(installation, 2) == 0
    with pytest.raises(NextbuyError, match="no import 7"):
        undo(installation, 7)


def test_an_imports_trends_are_those_of_a_recount(installation):
    names = ["view", "favorite", "cart", "buy", "refund", "remove_from_cart", "buy"]
    rows = [f"u{n % 5},i{n % 4},{names[n % 7]},{NOON + 1000 * n},\n" for n in range(40)]
    import_events(installation, HEADER + "".join(rows[:10]))
    import_events(installation, HEADER + "".join(rows))
    imported = trends_by_item(installation)
    rebuild_checkpoint(installation.database, installation.settings.chain)
    assert imported == pytest.approx(trends_by_item(installation))


def test_an_interrupted_import_takes_itself_back(installation):
    def interrupt(_rows):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_events(installation, TEN_USERS, progress=interrupt)
    assert stored(installation, events.c.id) == []


@pytest.mark.parametrize("kind", ["events", "items"])
def test_the_next_import_clears_up_after_a_killed_one(installation, kind):
    command = [
        sys.executable,
        "-P",
        "-c",
        KILLED_IMPORT,
        "import",
        kind,
        write(installation.folder, TEN_USERS),
    ]
    assert subprocess.run(command, env=installation.environment(), cwd=installation.folder).returncode == -9
    assert len(stored(installation, events.c.id) or listed(installation, "title")) == 4

    import_events(installation, f"{HEADER}u,i,buy,{NOON},")
    assert (stored(installation, events.c.user_id), listed(installation, "title")) == ([("u",)], {})
    assert trend_counts(installation) == [0, 0, 0, 1]
    assert [record.status for record in list_imports(installation.database)] == ["done", "undone"]


def test_one_import_runs_at_a_time(installation):
    with session(installation), pytest.raises(NextbuyError, match="Another import"):
        import_events(installation, TEN_USERS)


def test_a_feed_changes_only_what_it_names(installation):
    import_items(installation, "item_id,title,price,size,colour\na,Mug,5,S,red\nb,Pen,2,M,blue")
    revisions = dict(stored(installation, items.c.item_id, items.c.revision))

    counts = import_items(
        installation, "item_id,price,size\na,9,S\na,6,\nb,2,M\nc,1,", "item_id,title\nc,Cap"
    )
    assert (counts.new, counts.changed) == (1, 1)
    assert listed(installation, "title") == {"a": "Mug", "b": "Pen", "c": "Cap"}
    assert listed(installation, "price") == {"a": 6, "b": 2, "c": 1}
    assert listed(installation, "attributes")["a"] == {"colour": "red"}
    after = dict(stored(installation, items.c.item_id, items.c.revision))
    assert after["b"] == revisions["b"] and after["a"] > revisions["a"]


@pytest.mark.parametrize(
    ("feed", "full", "prices"),
    [
        ("item_id,price\na,2", False, {}),
        ("item_id,price,available\na,2,", False, {}),
        ("item_id,price,available\na,2,yes", False, {"a": 2}),
        ("item_id,price\na,2", True, {"a": 2}),
    ],
)
def test_only_a_feed_that_says_what_is_for_sale_relists_a_deleted_item(embedded, feed, full, prices):
    catalogue.delete_item(embedded.database, "a")
    assert import_items(embedded, feed, full=full).new == len(prices)
    assert listed(embedded, "price") == prices


def test_a_full_feed_marks_absent_items_in_one_step_and_brings_them_back(installation):
    everything = "item_id\n" + "\n".join("abcdefgh")
    import_items(installation, everything)
    catalogue.patch_items(installation.database, [{"item_id": "a", "available": False}])

    with pytest.raises(NextbuyError, match=r"leaves out 6 of the 7.*--force"):
        import_items(installation, "item_id,title\nb,Changed", full=True)
    assert listed(installation, "title")["b"] is None

    skipping = {"rejects": installation.folder / "rejects.csv", "full": True}
    assert import_items(installation, "item_id,price\na,1\nb,1\nc,1\nd,1\ne,dear", **skipping).absent == 3
    assert [item_id for item_id, on in listed(installation, "available").items() if on] == [*"bcde"]
    revisions = dict(stored(installation, items.c.item_id, items.c.revision))
    assert revisions["f"] == revisions["g"] == revisions["h"] == max(revisions.values())

    import_items(installation, everything, full=True)
    assert [item_id for item_id, on in listed(installation, "available").items() if on] == [*"bcdefgh"]


def test_undo_restores_items_unless_they_changed_since(installation):
    import_items(installation, "item_id,price,categories\na,1,x|y\nb,1,x\nc,1,x")
    before = list(catalogue.all_items(installation.database))
    import_items(installation, "item_id,price\na,100\nb,100\nd,100", full=True)
    catalogue.patch_items(installation.database, [{"item_id": "b", "price": 3}])

    assert undo(installation, 2) == 3
    a, b, c = catalogue.all_items(installation.database)
    assert (a, b.price, c) == (before[0], 3, before[2])


def test_undoing_a_wrong_first_catalogue_leaves_items_to_their_events(embedded):
    import_events(embedded, f"{HEADER}u,a,view,,\nu,b,view,,\nu,c,view,,")
    catalogue.delete_item(embedded.database, "c")
    import_items(embedded, "item_id,available\na,yes\nc,yes\nz,yes")
    undo(embedded, 2)
    engine = current_engine(embedded.settings, embedded.database)
    shelf = engine.trending(engine.shop.shopper(None, []), Rules())
    assert {entry["item_id"] for entry in shelf.items} == {"a", "b"}


def test_only_the_latest_feeds_can_be_undone(embedded):
    for price in range(item_undo.UNDOABLE_IMPORTS + 2):
        import_items(embedded, f"item_id,price\na,{price}")
    assert len(stored(embedded, replaced_items.c.import_id)) == item_undo.UNDOABLE_IMPORTS
    with pytest.raises(NextbuyError, match="too old"):
        undo(embedded, 2)


@pytest.fixture(scope="module")
def busy_server(server):
    """Holds events of every kind of identity, a merged guest, and awkward items."""
    client, installation = server.client, server.installation
    awkward = Item(
        " =1+1 ", "a\r\nb", categories=("x|y",), price=1.234, group_id="NULL", attributes={"n": ""}
    )
    catalogue.upsert_items(
        installation.database, [awkward, Item("1.5E+10", available=False), Item("i", "@Mug"), Item("j")]
    )
    catalogue.delete_item(installation.database, "deleted")
    client.ok("POST", "/events", [{"user_id": "-ann", "item_id": "i", "event": "view"}] * 2)
    client.track("-ann", " =1+1 ", "cart", timestamp=now() + DAY // 2)
    client.track("-ann", "j", "buy", event_id="NULL", quantity=2, value=1.234, order_id="o1")
    client.track("guest", "1.5E+10", timestamp=NOON)
    client.ok("POST", "/users/guest/merge", {"into": "-ann"})
    return server


def test_a_running_server_sees_an_import_and_shares_its_identities(busy_server):
    client = busy_server.client
    client.track("bob", "i", timestamp=NOON)
    assert client.history("bob") == [("i", "view")]

    log = write(
        busy_server.installation.folder, f"{HEADER}bob,i,view,{NOON},\nbob,j,cart,{NOON + 1},\nbob,j,view,,"
    )
    assert "added 2 events; 1 duplicate" in busy_server.installation.run("import", "events", log).stdout
    for worker in busy_server.clients:
        wait_until(lambda worker=worker: len(worker.history("bob")) == 3)
    assert client.track("bob", "j", "cart", timestamp=NOON + 1) == {"accepted": 0, "duplicates": 1}


def test_an_export_imports_again_unchanged(busy_server, embedded, tmp_path):
    source = busy_server.installation
    source.run("export", "data", tmp_path / "out")
    log, feed = tmp_path / "out" / "events.jsonl.gz", tmp_path / "out" / "items.jsonl.gz"
    assert log.stat().st_mode & 0o077 == 0
    assert "added 0 events" in source.run("import", "events", log).stdout
    assert "0 new items, 0 changed" in source.run("import", "items", feed).stdout

    embedded.run("import", "items", feed)
    embedded.run("import", "events", log, log)
    for table in (events, items):
        columns = [
            column for column in table.c if column.name not in ("id", "identity", "revision", "listed_at")
        ]
        assert stored(embedded, *columns) == stored(source, *columns)
    assert listed(embedded, "listed_at") == listed(source, "listed_at")
    assert set(stored(source, events.c.identity)) - {(None,)} < set(stored(embedded, events.c.identity))


def test_exported_lists_are_the_apis_and_stay_text_in_a_spreadsheet(busy_server, tmp_path):
    served = wait_until(lambda: len(found := busy_server.client.recommend("-ann", k=5)) == 2 and found)
    for name in ("lists.jsonl.gz", "lists.csv"):
        busy_server.installation.run("export", "recommendations", tmp_path / name, "-k", 5)

    lines = gzip.decompress((tmp_path / "lists.jsonl.gz").read_bytes()).splitlines()
    lists = {line["user_id"]: line["items"] for line in map(json.loads, lines)}
    assert [entry["item_id"] for entry in lists["-ann"]] == served
    with (tmp_path / "lists.csv").open(newline="") as file:
        rows = {(row["item_id"], row["title"]) for row in csv.DictReader(file) if row["user_id"] == "'-ann"}
    assert rows == {("' =1+1 ", "a\r\nb"), ("i", "'@Mug")}


def test_the_command_line_passes_its_options_on(embedded):
    log = write(
        embedded.folder,
        "é|i|Korb|04/03/2024 13:00\né|i|Hilfe|04/03/2024 13:00\n|i|Korb|".encode("cp1252"),
        "log.txt",
    )
    words = (
        "--header who,item_id,event,timestamp --column user_id=who --encoding cp1252 --map-event Korb=cart"
    )
    words += " --ignore-event Hilfe --time-format day-first --timezone Europe/Berlin"
    refused = embedded.run("import", "events", log, *words.split(), check=False)
    assert refused.returncode == 1 and "line 3: user_id is empty" in refused.stderr

    preview = embedded.run("import", "events", log, *words.split(), "--skip-bad-rows", "--dry-run").stdout
    assert "who -> user_id" in preview and "Korb -> cart 1" in preview and "2024-03-04T12:00:00Z" in preview
    assert stored(embedded, events.c.id) == []

    embedded.run("import", "events", log, *words.split(), "--skip-bad-rows")
    assert stored(embedded, events.c.user_id, events.c.event) == [("é", "cart")]
    assert "user_id is empty" in (embedded.folder / "log.rejects.csv").read_text()
    assert "removed 1 event" in embedded.run("import", "undo", 1).stdout
    assert "undone" in embedded.run("import", "list").stdout
