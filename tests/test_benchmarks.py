"""The benchmarks keep up with the API: every request that they time is one that succeeds."""

import itertools

from app.console.session import entry_link
from app.demo.local import LocalNextbuy
from benchmarks.cases import GROUPS, Request, encode
from benchmarks.load import SERIAL, drive
from benchmarks.results import Results
from benchmarks.serving import Session
from benchmarks.tables import compare_with_targets, describe
from tests.support.nextbuy import KEY


def test_every_timed_request_succeeds_and_is_reported(embedded, trained_shop):
    results = Results("tiny", "sqlite")
    shop = LocalNextbuy(embedded.folder)
    shop.key = KEY
    with trained_shop.install(embedded).serve() as server:
        session = Session(shop, server.port, results, seconds=0.01)
        session.sign_in(entry_link(server.url, embedded.database, KEY))
        session.run({"cold", *GROUPS}, versions=[])

        event = {"user_id": "counted", "item_id": "i0", "event": "view", "event_id": SERIAL}
        posts = [encode(Request("POST", "/events", event), headers) for headers in (session.headers, "")]
        timing = drive(server.port, posts * 20, seconds=600, rate=500)
        assert (timing.failures, len(server.client.history("counted"))) == (20, 20)

    assert results.failures == {}
    report = describe(results)
    assert all(f"| {case.name} |" in report for case in itertools.chain(*GROUPS.values()))
    assert "Slowest shelf" in compare_with_targets([results])
