"""Catalogue files as shops have them."""

import json

import duckdb
import pytest

from engine.errors import NextbuyError
from store.catalogue import MAX_ATTRIBUTE_CHARS, MAX_CATEGORIES, TEXT_LIMITS
from store.files.options import Decimal
from tests.files.staging import read_items, write, write_workbook

MUG = {
    "title": 'Mug, "tall"\nwith lid',
    "categories": ("Kitchen", "Mugs"),
    "price": 1234.5,
    "available": False,
    "attributes": {"colour": "grün"},
}
HEADERS = ["item_id", "title", "categories", "price", "available", "colour"]
QUOTED_TITLE = '"Mug, ""tall""\nwith lid"'


@pytest.mark.parametrize(
    "text",
    [
        f"{','.join(HEADERS)}\n007,{QUOTED_TITLE},Kitchen|Mugs,1234.5,false,grün\n",
        f"\ufeffProduct;;;;;\n{' ; '.join(HEADERS)}\r\n\r\n"
        + f"007;{QUOTED_TITLE};Kitchen | Mugs|;1.234,50 €;NO;grün\n".replace("\n", "\r\n"),
        f"id\ttitle\tproduct_type\tprice\tavailability\tcolour\n"
        f"007\t{QUOTED_TITLE}\tKitchen|Mugs\t1,234.50 USD\tout of stock\tgrün",
    ],
)
def test_each_text_form_gives_the_same_item(tmp_path, text):
    assert read_items(write(tmp_path, text)) == {"007": MUG}


def test_typed_forms_give_the_same_item(tmp_path):
    lines = write(tmp_path, json.dumps({"item_id": "007", **MUG}), "items.jsonl")
    duckdb.execute(f"COPY (FROM read_json('{lines}')) TO '{tmp_path}/items.parquet'")
    book = write_workbook(
        tmp_path / "items.xlsx", Items=[HEADERS, ["007", MUG["title"], "Kitchen|Mugs", 1234.5, 0, "grün"]]
    )
    for path in (lines, tmp_path / "items.parquet", book):
        assert read_items(path) == {"007": MUG}


def test_an_omitted_field_differs_from_an_empty_one(tmp_path):
    path = write(
        tmp_path, '{"item_id": 1, "price": null, "title": null, "size": null}\n{"item_id": 2}', "items.jsonl"
    )
    assert read_items(path) == {
        "1": {"price": None, "title": None, "attributes": {"size": None}},
        "2": {"attributes": {}},
    }


def test_a_single_column(tmp_path):
    assert list(read_items(write(tmp_path, "item_id\na b\n\nc\n"))) == ["a b", "c"]


@pytest.mark.parametrize(
    ("prices", "options", "expected"),
    [
        (["12,5", "1.234", "1 234,50", "0,125"], {}, [12.5, 1234, 1234.5, 0.125]),
        (["$12.50", "1,234", "1.234", "1'234.50", "1,23,456.00"], {}, [12.5, 1234, 1.234, 1234.5, 123456]),
        (["1,234", "7"], {"decimal": Decimal.COMMA}, [1.234, 7]),
        (["1,234", "7"], {"decimal": Decimal.POINT}, [1234, 7]),
    ],
)
def test_prices(tmp_path, prices, options, expected):
    path = write(tmp_path, "item_id;price\n" + "\n".join(f"{n};{price}" for n, price in enumerate(prices)))
    assert [patch["price"] for patch in read_items(path, **options).values()] == expected


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("price", "1,234", "can be read two ways"),
        ("price", "-5", "is not a number"),
        ("price", "inf", "is not a number"),
        ("price", "12,34,5", "is not a number"),
        ("available", "maybe", "is not true or false"),
        ("title", "x" * (TEXT_LIMITS["title"] + 1), "characters long"),
        ("title", "a\0b", "NUL"),
        ("categories", "|".join(map(str, range(MAX_CATEGORIES + 1))), "categories"),
        ("care", "x" * (MAX_ATTRIBUTE_CHARS + 1), "the attribute .care."),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_bad_values(tmp_path, column, value, message):
    with pytest.raises(NextbuyError, match=f"line 2: .*{message}"):
        read_items(write(tmp_path, f"item_id;{column}\na;{value}\n"))


def test_a_row_of_totals_is_no_product(tmp_path):
    with pytest.raises(NextbuyError, match=r"line 3: .*totals"):
        read_items(write(tmp_path, "item_id,title,price\na,Mug,5\nTotal,,5\n"))
