"""Reads CSV and its relatives. DuckDB finds the delimiter; the header is the row that names our fields."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb

from store.files.names import Layout
from store.files.table import UNDAMAGED, RawTable, UnreadableError
from store.files.workspace import Workspace, literal

HEADER_WITHIN_ROWS = 20
MAX_ROW_BYTES = 1_000_000
SHOWN_CHARS = 100_000
DIALECT = """header = false, quote = '"', escape = '"', comment = ''"""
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


class _Record(NamedTuple):
    line: int  # where it starts
    cells: list[str] | None  # None if it cannot be split
    lines: list[str]  # valid until the next record is read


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
    csv.field_size_limit(MAX_ROW_BYTES)
    header = _find_header(workspace, path, layout, given_names, delimiter)
    width, is_regular = len(header.names), True
    workspace.run(_TIDY)
    try:
        _load(workspace, path, width, f"delim = {literal(header.delimiter)}, skip = {header.skip}")
    except duckdb.InvalidInputException:
        # DuckDB can skip such rows and list them, but it holds that list in memory.
        is_regular, marked = False, workspace.folder / "marked.csv"
        _mark_damage(path, marked, header)
        _load(workspace, marked, width, "delim = ','", extras=("damage", "remains"))

    def places() -> Iterator[int]:
        records = enumerate(_records(path, header.delimiter, strict=not is_regular), 1)
        for number, record in islice(records, header.skip, None):
            if record.cells or width == 1 or not is_regular:
                yield number if from_sheet else record.line

    return RawTable(header.names, unit="row" if from_sheet else "line", places=places, typed=from_sheet)


def _load(workspace: Workspace, path: Path, width: int, dialect: str, extras: Sequence[str] = ()) -> None:
    cells = [f"c{n}" for n in range(width)]
    columns = ", ".join(f"{name}: 'VARCHAR'" for name in (*extras, *cells))
    tidied = ", ".join(f"tidy({cell}) AS {cell}" for cell in cells)
    workspace.run(f"""
        CREATE OR REPLACE TABLE raw AS
        SELECT ordinality AS position, {", ".join(extras) or UNDAMAGED}, {tidied}
        FROM read_csv({literal(path)}, auto_detect = false, {DIALECT}, {dialect}, columns = {{{columns}}},
                      hive_partitioning = false, buffer_size = 8_000_000) WITH ORDINALITY""")


def _mark_damage(path: Path, marked: Path, header: _Header) -> None:
    """Copy each record, with two cells before it: why it does not fit the header, and its text if so."""
    width = len(header.names)
    with marked.open("w", encoding="utf-8", newline="") as file:
        write = csv.writer(file, lineterminator="\n").writerow
        for line, cells, lines in islice(_records(path, header.delimiter, strict=True), header.skip, None):
            if cells is None or len("".join(lines).encode()) > MAX_ROW_BYTES:
                damage = "a quote is not closed, or the row is over 1 MB long"
            elif len(cells) < width:
                damage = f"it has fewer than the header's {width} columns"
            elif any(cells[width:]):
                damage = f"it has more than the header's {width} columns; quote text that holds a delimiter"
            else:
                write(("", "", *cells[:width]))
                continue
            text = "".join(lines).rstrip("\n")
            damage += f" (it runs to line {line + len(lines) - 1})" if len(lines) > 1 else ""
            is_blank = not text.replace(header.delimiter, "").strip()
            write(("" if is_blank else damage, text[:SHOWN_CHARS], *[""] * width))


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
        lines = [file.readline(MAX_ROW_BYTES).rstrip("\n") for _ in range(HEADER_WITHIN_ROWS)]
    for number, text in enumerate(lines, 1):
        if text.strip():
            delimiter = given or _sniff_delimiter(workspace, text)
            for record, (line, cells, _lines) in enumerate(islice(_records(path, delimiter), number), 1):
                if line == number and any(names := [cell.strip() for cell in cells or ()]):
                    yield _Header(names, delimiter, record)


def _sniff_delimiter(workspace: Workspace, line: str) -> str:
    """From one line, so that titles above it and faulty rows below it have no say."""
    sample = workspace.folder / "header.csv"
    sample.write_text(line + '"' * (line.count('"') % 2) + "\n", encoding="utf-8")
    try:
        return str(workspace.value(f"SELECT Delimiter FROM sniff_csv({literal(sample)}, {DIALECT})"))
    except duckdb.InvalidInputException:
        return ","


def _records(path: Path, delimiter: str, *, strict: bool = False) -> Iterator[_Record]:
    """DuckDB does not say which lines a record came from, so this does."""
    taken: list[str] = []

    def take(text: str) -> str:
        taken.append(text)
        return text

    with path.open(encoding="utf-8") as file:
        reader = csv.reader(
            map(take, file), delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict
        )
        while True:
            line = reader.line_num + 1
            taken.clear()
            try:
                yield _Record(line, next(reader), taken)
            except csv.Error:
                yield _Record(line, None, taken)
            except StopIteration:
                return
