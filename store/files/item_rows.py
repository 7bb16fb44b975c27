"""Checks catalogue files, and leaves their rows in the workspace's table `items`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import orjson

from engine.errors import NextbuyError
from store.catalogue import (
    MAX_ATTRIBUTE_CHARS,
    MAX_ATTRIBUTES,
    MAX_CATEGORIES,
    MAX_LABEL_CHARS,
    MAX_PRICE,
    TEXT_LIMITS,
)
from store.files.cells import CELL_MACROS, Cells, Check, fault, first_problem
from store.files.item_edits import Patch
from store.files.names import ITEM_FIELDS, UNUSED, Layout
from store.files.options import FileOptions
from store.files.rejects import Rejects
from store.files.report import FileReport, StagedItems
from store.files.source import read_table
from store.files.workspace import Workspace, literal

SORTED_BYTES = 60_000_000
TOTAL_WORDS = ("total", "totals", "total:", "subtotal", "grandtotal", "sum", "summe")

_MACROS = r"""
CREATE OR REPLACE MACRO is_json(cell, kind) AS if(json_valid(cell), json_type(cell) = kind, false);
CREATE OR REPLACE MACRO labels(cell) AS list_filter(
    if(prefix(cell, '[') AND is_json(cell, 'ARRAY'), json_extract_string(cell, '$[*]'),
       regexp_split_to_array(cell, '\s*\|\s*')),
    lambda label: label <> '');
CREATE OR REPLACE MACRO pairs(cell) AS CASE
    WHEN is_json(cell, 'OBJECT') THEN map_entries(cell::JSON::MAP(VARCHAR, VARCHAR))
    WHEN cell <> '' THEN [{'key': 'attributes', 'value': cell}] END;
"""


def stage_items(workspace: Workspace, paths: Sequence[Path], options: FileOptions) -> StagedItems:
    """Read and check every file. Raises NextbuyError if any may not be imported."""
    layout = Layout(ITEM_FIELDS, ["item_id"], options.columns)
    staged, rejects = StagedItems(), Rejects(workspace, options.rejects)
    workspace.run(
        f"{CELL_MACROS} {_MACROS} CREATE OR REPLACE TABLE items (item_id TEXT, file INTEGER, patch TEXT)"
    )
    for number, path in enumerate(paths):
        table = read_table(workspace, path, layout, options)
        cells = Cells(workspace, table, layout.match(table.headers), options)
        _parse(workspace, cells, path)
        [(rows, good, distinct, unnamed)] = workspace.rows("""
            SELECT count(*), count(patch), count(DISTINCT item_id) FILTER (patch IS NOT NULL),
                   count(*) - count(item_id)
            FROM parsed""")
        staged.files.append(FileReport.of(path, rows, table.headers, cells.columns))
        staged.repeated += good - distinct
        staged.unnamed += unnamed
        rejects.collect(path, table)
        # A bad row stays, with no patch: a full feed does name its item.
        workspace.run(f"""
            DROP TABLE raw;
            INSERT INTO items SELECT item_id, {number}, patch FROM parsed
            WHERE position IN (SELECT max(position) FROM parsed GROUP BY item_id, patch IS NULL);
            DROP TABLE parsed""")
    staged.rows = workspace.value("SELECT count(DISTINCT item_id) FROM items WHERE patch IS NOT NULL")
    staged.bad_rows = rejects.count
    rejects.settle(staged.rows)
    return staged


def staged_patches(workspace: Workspace) -> Iterator[tuple[str, list[Patch]]]:
    """Each item's rows, in the order of the files."""
    # DuckDB runs out of memory when it sorts very long rows on disk, so each sort gets a part that fits.
    parts = 1 + (workspace.value("SELECT sum(strlen(patch)) FROM items") or 0) // SORTED_BYTES
    for part in range(parts):
        rows = workspace.stream(f"""
            SELECT item_id, patch FROM items WHERE patch IS NOT NULL AND hash(item_id) % {parts} = {part}
            ORDER BY item_id, file""")
        for item_id, group in groupby(rows, key=lambda row: row[0]):
            yield item_id, [_patch(text) for _, text in group]


def _patch(text: str) -> Patch:
    """Staged JSON has null for a field that the row leaves out, and '' for one that it clears."""
    patch: Patch = {
        field: None if value == "" else value
        for field, value in orjson.loads(text).items()
        if value is not None
    }
    patch["attributes"] = {pair["key"]: pair["value"] for pair in patch["attributes"]}
    if "categories" in patch:
        patch["categories"] = tuple(patch["categories"])
    if "price" in patch:
        patch["price"] = patch["price"]["amount"]
    return patch


def _parse(workspace: Workspace, cells: Cells, path: Path) -> None:
    others = {
        f"c{column}": header
        for column, header in enumerate(cells.table.headers)
        if header not in ("", UNUSED) and column not in cells.columns.values()
    }
    if twice := [header for header, count in Counter(others.values()).items() if count > 1]:
        raise NextbuyError(f"{path} has two columns named {twice[0]!r}. Rename or remove one.")
    named = ", ".join(f"{{'key': {literal(header)}, 'value': {cell}}}" for cell, header in others.items())
    given = (
        f"list_filter([{named}]::STRUCT(key VARCHAR, value VARCHAR)[], lambda pair: pair.value IS NOT NULL)"
    )
    attributes = f"list_transform({given}, lambda pair: {{'key': pair.key, 'value': nullif(pair.value, '')}})"
    texts = ", ".join(f"'{field}': {cells.cell(field)}" for field in TEXT_LIMITS)
    workspace.run(f"""
        CREATE OR REPLACE TABLE parsed AS
        SELECT position, item_id, problem, CASE WHEN problem IS NULL THEN to_json({{
            {texts}, 'categories': categories, 'attributes': attributes, 'available': available,
            'price': if({cells.cell("price")} IS NULL, NULL, {{'amount': price}}),
            'group_id': if({cells.cell("group_id")} IS NULL, NULL, coalesce(group_id, '')),
            'listed_at': try_cast({cells.cell("nextbuy_listed_at")} AS BIGINT),
            'deleted': nullif(flag({cells.cell("nextbuy_deleted")}), false)}})::VARCHAR END AS patch
        FROM (SELECT *, {first_problem(_checks(cells))} AS problem
              FROM (SELECT *, {cells.text("item_id")} AS item_id, {cells.optional("group_id")} AS group_id,
                           {cells.number("price")} AS price, flag({cells.cell("available")}) AS available,
                           labels({cells.cell("categories")}) AS categories,
                           list_concat(pairs({cells.cell("attributes")}), {attributes}) AS attributes
                    FROM {cells.filled_rows}))""")


def _checks(cells: Cells) -> list[Check]:
    stock = cells.optional("available")
    is_total = f"plain(item_id) IN {TOTAL_WORDS} AND {cells.text('title')} IS NULL AND {cells.doubts_ids}"
    long_label = f"list_filter(categories, lambda label: length(label) > {MAX_LABEL_CHARS})[1]"
    long_name = (
        f"list_filter(attributes, lambda pair: length(pair.key) NOT BETWEEN 1 AND {MAX_LABEL_CHARS})[1].key"
    )
    long_value = f"list_filter(attributes, lambda pair: length(pair.value) > {MAX_ATTRIBUTE_CHARS})[1].key"
    filled_attributes = "len(list_filter(attributes, lambda pair: pair.value IS NOT NULL))"
    everything = f"concat({', '.join(cells.table.cells)}, categories::VARCHAR, attributes::VARCHAR)"
    return [
        *cells.id_checks("item_id", "item_id", required=True),
        fault(
            is_total, "item_id", "looks like a row of totals. Remove it, or give --ids-as-written", "item_id"
        ),
        *cells.id_checks("group_id", "group_id"),
        *cells.number_checks("price", "price", MAX_PRICE),
        fault(
            f"{stock} IS NOT NULL AND available IS NULL",
            "available",
            "is not true or false, yes or no, 1 or 0, in stock or out of stock",
            stock,
        ),
        *(
            fault(
                f"length({cells.cell(field)}) > {limit}",
                field,
                f"is over {limit:,} characters long",
                cells.cell(field),
            )
            for field, limit in TEXT_LIMITS.items()
        ),
        Check(f"len(categories) > {MAX_CATEGORIES}", literal(f"it has over {MAX_CATEGORIES} categories")),
        Check(f"{filled_attributes} > {MAX_ATTRIBUTES}", literal(f"it has over {MAX_ATTRIBUTES} attributes")),
        fault(
            f"{long_label} IS NOT NULL",
            "the category",
            f"is over {MAX_LABEL_CHARS} characters long",
            long_label,
        ),
        fault(
            f"{long_name} IS NOT NULL",
            "the attribute name",
            f"is not 1 to {MAX_LABEL_CHARS} characters long",
            long_name,
        ),
        fault(
            f"{long_value} IS NOT NULL",
            "the attribute",
            f"is over {MAX_ATTRIBUTE_CHARS:,} characters long",
            long_value,
        ),
        Check(f"contains({everything}, chr(0))", "'it holds a NUL character'"),
    ]
