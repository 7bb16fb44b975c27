"""Event files as shops have them: each gives the right values, or a message that names the cause."""

import csv
import gzip
import json
from datetime import datetime

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.errors import NextbuyError
from engine.events import SECOND, Behaviors, now
from store.files.options import Decimal
from store.identity import identity
from store.values import EARLIEST, format_moment, parse_moment
from tests.files.staging import read_events, write, write_workbook

HEADER = "user_id,item_id,event,timestamp\n"
CLEAN = HEADER + "007,1234567890123456789,view,2024-03-04T09:30:00Z\nÜ 1,gid://p/1,buy,2024-03-25T18:00:00Z\n"
FIRST, SECOND_AT = 1_709_544_600 * SECOND, 1_711_389_600 * SECOND
EXPECTED = [("007", "1234567890123456789", "view", FIRST), ("Ü 1", "gid://p/1", "buy", SECOND_AT)]
RECORDS = list(csv.DictReader(CLEAN.splitlines()))
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)

SAME_AS_CLEAN = {
    "clean.csv": CLEAN,
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "semicolons with a BOM and CRLF.csv": "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "mixed line ends.csv": CLEAN.replace("\n", "\r\n", 1).rstrip(),
    "blank rows.csv": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title.csv": "Events, exported on Monday\n\n" + CLEAN.replace(",", ";"),
    "padded title.csv": "Events,,,\n,,,\n" + CLEAN,
    "spaces.csv": CLEAN.replace(",", " , "),
    "capitals.csv": CLEAN.replace(HEADER, "User ID,ITEM-ID,Event,TimeStamp\n").replace("buy", "BUY"),
    "quoted line breaks.csv": CLEAN.replace("timestamp", 'timestamp,"a\nnote"').replace(
        "Z\n", 'Z,"one,\n""two"""\n'
    ),
    "joined.csv": CLEAN.replace("Ü", HEADER + "Ü"),
    "it's [1]*.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": JSON_LINES.replace('"1234567890123456789"', "1234567890123456789") + "\n",
    "lines.ndjson.gz": gzip.compress(JSON_LINES.encode()),
    "array.json": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_each_form_gives_the_same_events(tmp_path, name):
    assert read_events(write(tmp_path, SAME_AS_CLEAN[name], name))[0] == EXPECTED


def test_parquet_with_typed_columns(tmp_path):
    path = tmp_path / "log.parquet"
    row = """42.0::DOUBLE AS user_id, 1234567890123456789 AS item_id, 'view' AS event,
             TIMESTAMPTZ '2024-03-04 10:30:00+01' AS timestamp, 1.234 AS value"""
    duckdb.execute(f"COPY (SELECT {row}) TO '{path}'")
    zipped = write(tmp_path, gzip.compress(path.read_bytes()), "log.parquet.gz")
    for file in (path, zipped):
        rows, _ = read_events(file, 'user_id, item_id, "at", value', timezone="Asia/Tokyo")
        assert rows == [("42", "1234567890123456789", FIRST, 1.234)]


def test_a_workbook_with_a_title_and_a_sheet_of_notes(tmp_path):
    log = [
        ["Events"],
        [],
        [None, *HEADER.strip().split(",")],
        [None, "007", "1234567890123456789", "view", datetime(2024, 3, 4, 9, 30)],
        [None, "Ü 1", "gid://p/1", "buy", 1_711_389_600],
    ]
    path = write_workbook(tmp_path / "log.xlsx", Notes=[["Made on Monday"]], Log=log)
    assert read_events(path)[0] == EXPECTED

    rounded = [[], *log, [None, 42, 1234567890123456789, "view", None]]
    path = write_workbook(tmp_path / "two.xlsx", March=log, April=rounded)
    with pytest.raises(NextbuyError, match=r"'March', 'April'.*--sheet"):
        read_events(path)
    with pytest.raises(NextbuyError, match=r"row 7: item_id .* a spreadsheet lost"):
        read_events(path, sheet="April")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "event_time,event_type,product_id,price,user_id,user_session\n"
            "2024-03-04 09:30:00 UTC,cart,i,9.5,u,s",
            {},
        ),
        ("timestamp,visitorid,event,itemid,transactionid\n1709544600000,u,addtocart,i,", {}),
        ("USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE\nu,i,1709544600,AddToCart", {}),
        (
            "event_date,event_timestamp,event_name,user_id,user_pseudo_id,item_id\n"
            "20240304,1709544600000000,add_to_cart,,u,i",
            {},
        ),
        ("u,i,77,cart,1709544600", {"header": ["user_id", "item_id", "-", "event", "timestamp"]}),
        (
            "Kunde;Artikel;Was;Wann\nu;i;Korb;04.03.2024 10:30",
            {
                "columns": {"user_id": "Kunde", "item_id": "artikel", "event": "Was", "timestamp": "Wann"},
                "renamed": {"korb": "cart"},
                "timezone": "Europe/Berlin",
            },
        ),
        (
            "customer_id,sku,type,order_date\nu,i,retail,03/04/2024 9:30 AM",
            {"event": "cart", "time_format": "month-first"},
        ),
        (HEADER + "u,i,cart,04/03/24 09:30", {"time_format": "day-first"}),
        (HEADER + "u,i,cart,202403040930", {"time_format": "%Y%m%d%H%M"}),
        (HEADER + "u,i,cart,2024-03-04 04:30:00 -0500", {"timezone": "Asia/Tokyo"}),
        (HEADER + "u,i,cart,4/3/2024 10:30 +01:00", {"time_format": "%d/%m/%Y %H:%M %z"}),
        (HEADER + "u,i,cart,2024-03-04t09:30z", {}),
        (HEADER + 'u,i,cart,"Mar 4, 2024 9:30 AM"', {}),
    ],
)
def test_usual_exports_and_options(tmp_path, text, options):
    assert read_events(write(tmp_path, text), **options)[0] == [("u", "i", "cart", FIRST)]


def test_usual_event_names_follow_the_shops_own_behaviors(tmp_path):
    path = write(
        tmp_path, "user_id,item_id,event\nu,1,view_item\nu,2,transaction\nu,3,Remove From Cart\nu,4,refund"
    )
    rows, staged = read_events(path, 'item_id, event, "at"', Behaviors(("click", "purchase")))
    assert rows == [("1", "click", 0), ("2", "purchase", 0), ("3", "remove_from_cart", 0), ("4", "refund", 0)]
    assert staged.undated == 4


def test_orders_keep_their_money(tmp_path):
    path = write(
        tmp_path,
        "user_id;item_id;event;qty;price;order_id\n"
        "u;1;buy;2;1.200,50 €;A\nu;2;buy;;1.234;A\nu;3;view;;5;NULL",
    )
    rows, _ = read_events(path, "item_id, quantity, value, order_id")
    assert rows == [("1", 2, 2401.0, "A"), ("2", None, 1234.0, "A"), ("3", None, None, None)]


@pytest.mark.parametrize(
    ("content", "message", "remedy", "expected"),
    [
        (
            HEADER + "u,i,view,03/04/2024",
            "line 2: .*--time-format day-first",
            {"time_format": "day-first"},
            ("i", 1712102400 * SECOND, None),
        ),
        (
            HEADER + "u,1.23457E+18,view,",
            "line 2: item_id .*--ids-as-written",
            {"ids_as_written": True},
            ("1.23457E+18", 0, None),
        ),
        (
            (HEADER + "\nu,é,view,").encode("cp1252"),
            "line 3.*--encoding cp1252",
            {"encoding": "cp1252"},
            ("é", 0, None),
        ),
        (
            (HEADER + "u,é,view,").encode("utf-16"),
            "--encoding utf-16",
            {"encoding": "utf-16"},
            ("é", 0, None),
        ),
        (
            "user_id,item_id,event,value\nu,i,buy,1.234",
            "line 2: value .*--decimal",
            {"decimal": Decimal.COMMA},
            ("i", 0, 1234.0),
        ),
        ("u,i,view", "no header.*--header", {"header": ["user_id", "item_id", "event"]}, ("i", 0, None)),
        ("user_id,item_id\nu,i", "no column for event.*--event buy", {"event": "buy"}, ("i", 0, None)),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it(
    tmp_path, content, message, remedy, expected
):
    path = write(tmp_path, content)
    with pytest.raises(NextbuyError, match=message):
        read_events(path)
    assert read_events(path, 'item_id, "at", value', **remedy)[0] == [expected]


def test_each_bad_row_is_named_by_its_line(tmp_path):
    bad = {
        ",i,view,,": "user_id is empty",
        "u,..,view,,": "cannot be an id",
        "u,i,view": "fewer than the header's 5 columns",
        f"u,{'x' * 256},view,,": "over 255 characters",
        "u,i,view,,,more": "more than the header's 5 columns",
        "u,a\x1b[2Jb,view,,": r'"a\u001B[2Jb" holds a control character',
        "u,i,view,2024-02-30,": "is not an ISO date",
        "u,i,view,1970-01-01,": "before 1980",
        "u,i,view,2099-01-01,": "in the future",
        'u,i,view,,"never closed\nu,i,view,,': "a quote is not closed",
    }
    path = write(tmp_path, f'Title\n{HEADER.strip()},"a\nnote"\nu,i,view,,"two\nlines"\n\n' + "\n".join(bad))
    with pytest.raises(NextbuyError) as refusal:
        read_events(path)
    for line, (shown, cause) in enumerate(
        zip(str(refusal.value).splitlines()[1:11], bad.values(), strict=True), 7
    ):
        assert f"line {line}: " in shown and cause in shown


@pytest.mark.parametrize(
    ("time", "form"),
    [
        ("2024-02-30T10:00:00+01:00", None),
        ("31.04.2024", None),
        ("30/02/2024", "day-first"),
        ("30/02/2024 +0100", "%d/%m/%Y %z"),
    ],
)
def test_a_date_that_never_was_is_not_rolled_over(tmp_path, time, form):
    with pytest.raises(NextbuyError, match="line 2: timestamp"):
        read_events(write(tmp_path, f"{HEADER}u,i,view,{time}"), time_format=form)


def test_an_open_quote_does_not_swallow_the_rest_unnoticed(tmp_path):
    path = write(tmp_path, 'user_id,item_id,event,note\nu,1,view,"open\nu,2,view,\nu,3,view,\n')
    with pytest.raises(NextbuyError, match=r"line 2: a quote is not closed.*to line 4"):
        read_events(path)


def test_bad_json_lines_are_named_too(tmp_path):
    path = write(
        tmp_path,
        JSON_LINES + '\n{"user_id": \n[1]\n{"user_id": {"id": 1}, "item_id": "i", "event": "view"}',
        "log.jsonl",
    )
    with pytest.raises(NextbuyError, match=r"(?s)line 4: it is not a JSON object.*line 5: .*line 6: user_id"):
        read_events(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "does not unpack"),
        ("a.parquet", CLEAN, "cannot be read"),
        ("a.xlsx", CLEAN, "not a readable workbook"),
        ("a.csv", "user_id,item_id,event,item_id\nu,1,view,2", "two columns named 'item_id'"),
    ],
)
def test_an_unreadable_file_says_why(tmp_path, name, content, message):
    with pytest.raises(NextbuyError, match=message):
        read_events(write(tmp_path, content, name))


def test_no_row_is_left_out_silently(tmp_path):
    rows = [
        "u,1,view,2024-01-01",
        "u,2,scroll,2024-01-01",
        "u,3,scroll,",
        "=cmd(),4,share,",
        "u,5,view,2024-06-01",
    ]
    path, rejects = write(tmp_path, HEADER + "\n".join(rows)), tmp_path / "rejects.csv"
    with pytest.raises(NextbuyError, match=r"Unknown event names: 'scroll' \(2\), 'share' \(1\)"):
        read_events(path)

    kept, staged = read_events(path, "item_id", ignored=["Scroll"], until="2024-06-01", rejects=rejects)
    assert kept == [("1",)]
    assert (staged.files[0].rows, staged.ignored, staged.after_until, staged.bad_rows) == (5, 2, 1, 1)
    [reject] = csv.DictReader(rejects.read_text().splitlines())
    assert (reject["line"], reject["row"]) == ("5", "'=cmd(),4,share,")


def test_a_clock_that_runs_ahead_counts_as_now_but_keeps_its_identity(tmp_path):
    ahead = now() + 3600 * SECOND
    [(at, found)], _ = read_events(write(tmp_path, f"{HEADER}u,i,view,{ahead}"), '"at", identity')
    assert at <= now() and found == identity("u", "i", "view", None, ahead)


ids = st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1, max_size=8).map(
    lambda text: f"{text}_"
)
moments = st.integers(EARLIEST, FIRST)
times = st.one_of(
    st.none(),
    moments.map(format_moment),
    st.builds(lambda at, unit: at * 1000 // unit, moments, st.sampled_from([1, 10**3, 10**6, 10**9])),
    moments.map(lambda at: f"{at // SECOND}.{at % SECOND:06}9"),
)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(ids, ids, times, st.none() | ids), min_size=20, max_size=60, unique_by=lambda row: row[:2]
    )
)
def test_times_and_identities_in_a_file_are_those_of_http(tmp_path_factory, rows):
    lines, expected = [], []
    for user, item, time, event_id in rows:
        at = 0 if time is None else parse_moment(time)
        record = {"user_id": user, "item_id": item, "event": "buy", "timestamp": time, "event_id": event_id}
        lines += [json.dumps(record)] * 2
        expected += [(user, item, at, identity(user, item, "buy", event_id, at, repeat)) for repeat in (0, 1)]
    path = write(tmp_path_factory.mktemp("log"), "\n".join(lines), "log.jsonl")
    assert sorted(read_events(path, 'user_id, item_id, "at", identity')[0]) == sorted(expected)
