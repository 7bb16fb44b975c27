"""Reads CSV and its relatives. DuckDB finds the delimiter; the header is the row that names Nextbuy's fields."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb

from store.files.names import Layout
from store.files.table import BadRow, RawTable, UnreadableError
from store.files.workspace import Workspace, literal

HEADER_WITHIN_ROWS = 20
MAX_HEADER_CHARS = 2_000_000
MAX_BROKEN_ROWS = 10_000
DIALECT = """header = false, quote = '"', escape = '"', comment = ''"""
FAULTS = {
    "MISSING COLUMNS": "it has fewer than the header's {width} columns",
    "TOO MANY COLUMNS": "it has more than the header's {width} columns; quote any text that holds {delimiter!r}",
    "UNQUOTED VALUE": 'a quote is not closed; write a quote inside quotes as ""',
    "LINE SIZE OVER MAXIMUM": "it is over 2 MB long, or a quote is not closed",
}
_TIDY = r"""
CREATE OR REPLACE MACRO tidy(cell) AS CASE
    WHEN cell IS NULL THEN ''
    WHEN regexp_full_match(cell, '[!-~](.*[!-~])?') THEN cell  -- the usual case, and much quicker
    ELSE regexp_replace(cell, '^[\s\pZ\x{200B}\x{FEFF}]+|[\s\pZ\x{200B}\x{FEFF}]+$', '', 'g') END
"""


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    skip: int  # rows before the data


def read_delimited(
    workspace: Workspace,
    path: Path,
    layout: Layout,
    given_names: Sequence[str],
    delimiter: str | None,
    *,
    from_sheet: bool = False,
) -> RawTable:
    """Load a UTF-8 file. Rows are never padded or cut to fit: one of another width is reported."""
    csv.field_size_limit(2**31 - 1)
    header = _find_header(workspace, path, layout, given_names, delimiter)
    width = len(header.names)
    columns = ", ".join(f"c{n}: 'VARCHAR'" for n in range(width))
    cells = ", ".join(f"tidy(c{n}) AS c{n}" for n in range(width))
    workspace.run(_TIDY)
    workspace.run(f"""
        DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans;
        CREATE OR REPLACE TABLE raw AS SELECT ordinality AS position, NULL::VARCHAR AS damage, {cells}
        FROM read_csv({literal(path)}, auto_detect = false, {DIALECT}, delim = {literal(header.delimiter)},
                      skip = {header.skip}, columns = {{{columns}}}, hive_partitioning = false,
                      buffer_size = 8_000_000, store_rejects = true, rejects_limit = {MAX_BROKEN_ROWS * width})
             WITH ORDINALITY""")
    faults = {
        record: (kind, text)
        for record, kind, text in workspace.rows(
            "SELECT DISTINCT ON (line) line, error_type, csv_line FROM reject_errors"
        )
    }
    if workspace.value("SELECT count(*) FROM reject_errors") >= MAX_BROKEN_ROWS * width:
        raise UnreadableError(
            f"has thousands of rows that do not fit its {width} columns, from row {min(faults)} on. "
            "Check --delimiter and --header, or export it again with quotes around text."
        )

    def data_rows() -> Iterator[tuple[int, int, list[str]]]:
        for record, (line, cells) in islice(
            enumerate(_records(path, header.delimiter), 1), header.skip, None
        ):
            yield record, record if from_sheet else line, cells

    def places() -> Iterator[int]:
        return (
            place for record, place, cells in data_rows() if record not in faults and (cells or width == 1)
        )

    place_of = {record: place for record, place, _ in data_rows() if record in faults} if faults else {}
    broken = [
        BadRow(
            place_of.get(record, record),
            FAULTS.get(kind, kind.lower()).format(width=width, delimiter=header.delimiter),
            text,
        )
        for record, (kind, text) in sorted(faults.items())
        if text.replace(header.delimiter, "").strip()
    ]
    return RawTable(
        header.names, unit="row" if from_sheet else "line", places=places, typed=from_sheet, broken=broken
    )


def _find_header(
    workspace: Workspace, path: Path, layout: Layout, given_names: Sequence[str], delimiter: str | None
) -> _Header:
    rows = []
    for row in _first_rows(workspace, path, delimiter):
        if given_names:
            if len(row.names) != len(given_names):
                raise UnreadableError(
                    f"has {len(row.names)} columns, but --header names {len(given_names)}. Name each one."
                )
            return _Header([*given_names], row.delimiter, 0)
        if not layout.missing(row.names) and len(layout.match(row.names)) > 1:  # one name may be a title
            return row
        rows.append(row)
    if not rows:
        raise UnreadableError("is empty. Check the export.")
    closest = max(rows, key=lambda row: (len(layout.match(row.names)), sum(map(bool, row.names))))
    if not layout.missing(closest.names):
        return closest
    hint = "If it has no header, name its columns in order, as in --header " + ",".join(layout.required) + "."
    if "\0" in "".join(closest.names):
        hint = "It may need --encoding utf-16-le."
    raise UnreadableError(f"{layout.fault(closest.names)} {hint}")


def _first_rows(workspace: Workspace, path: Path, given: str | None) -> Iterator[_Header]:
    """Each of the first rows that is not blank, split as if it were the header."""
    with path.open(encoding="utf-8") as file:
        lines = [file.readline(MAX_HEADER_CHARS).rstrip("\n") for _ in range(HEADER_WITHIN_ROWS)]
    for number, text in enumerate(lines, 1):
        if text.strip():
            delimiter = given or _sniff_delimiter(workspace, text)
            for record, (line, cells) in enumerate(islice(_records(path, delimiter), number), 1):
                if line == number and any(names := [cell.strip() for cell in cells]):
                    yield _Header(names, delimiter, record)


def _sniff_delimiter(workspace: Workspace, line: str) -> str:
    """From one line, so that titles above it and faulty rows below it have no say."""
    sample = workspace.folder / "header.csv"
    sample.write_text(line + '"' * (line.count('"') % 2) + "\n", encoding="utf-8")
    try:
        return str(workspace.value(f"SELECT Delimiter FROM sniff_csv({literal(sample)}, {DIALECT})"))
    except duckdb.InvalidInputException:
        return ","


def _records(path: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the line that it starts on. DuckDB does not count the lines inside quotes."""
    with path.open(encoding="utf-8") as file:
        reader, line = csv.reader(file, delimiter=delimiter, skipinitialspace=delimiter != " "), 1
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
